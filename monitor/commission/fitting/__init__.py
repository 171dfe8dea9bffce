"""Fitting an arm's dynamics, which calibrating, weighing and the doctor share."""
