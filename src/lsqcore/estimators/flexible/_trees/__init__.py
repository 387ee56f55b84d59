"""The histogram tree builder and the predictor that forests and boosting share."""
