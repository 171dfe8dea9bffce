"""Learning the work again while the arm is watched."""
