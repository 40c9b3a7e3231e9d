"""What can be said about a fit: curvature, redundant columns, separation, standard errors."""
