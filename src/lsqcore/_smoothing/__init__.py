"""`smooth`: penalised splines that choose their own knots and penalty."""
