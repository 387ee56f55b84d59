"""Each module's DRAWS turn a Draw into a Contest, where everyone gets the same arguments."""
