"""The practical predictor: a posterior over models, updated in every round."""
