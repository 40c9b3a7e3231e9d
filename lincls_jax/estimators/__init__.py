"""The scikit-learn face: validate, call the core, return NumPy and turn a status into words."""

from lincls_jax.estimators.categorical import CategoricalNB, NaiveBayes
from lincls_jax.estimators.gaussian import GDA, QDA, FisherLDA
from lincls_jax.estimators.likelihood import LikelihoodClassifier, LogisticRegression
from lincls_jax.estimators.messages import DegenerateDataWarning, SeparationWarning
from lincls_jax.estimators.naive_bayes import BernoulliNB, GaussianNB, MultinomialNB
from lincls_jax.estimators.perceptron import Perceptron

__all__ = [
    "GDA",
    "QDA",
    "BernoulliNB",
    "CategoricalNB",
    "DegenerateDataWarning",
    "FisherLDA",
    "GaussianNB",
    "LikelihoodClassifier",
    "LogisticRegression",
    "MultinomialNB",
    "NaiveBayes",
    "Perceptron",
    "SeparationWarning",
]
