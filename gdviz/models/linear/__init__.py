"""Models that are linear in their weights: linear, polynomial, logistic and softmax regression."""
