"""Worked examples from Li Hang's *Statistical Learning Methods* and from Lodhi et al."""

import math

import numpy as np

from statrs_py.hmm import CategoricalHMM
from statrs_py.kernels import SubsequenceKernel
from statrs_py.linear_model import KernelPerceptron, Perceptron
from statrs_py.naive_bayes import CategoricalNB
from statrs_py.neighbors import KDTree
from statrs_py.svm import SVC

X, y = [[3, 3], [4, 3], [1, 1]], [1, 1, -1]

perceptron = Perceptron(shuffle=False).fit(X, y)
print("Perceptron: w =", perceptron.coef_[0], "b =", perceptron.intercept_[0])
dual = KernelPerceptron(kernel="linear", shuffle=False).fit(X, y)
print("Its dual form: alpha =", np.ravel(dual.alpha_))

svm = SVC(kernel="linear", C=math.inf).fit(X, y)
print("Hard-margin SVM: w =", svm.coef_[0].round(6), "b =", svm.intercept_[0].round(6))

points = [[2, 3], [5, 4], [9, 6], [4, 7], [8, 1], [7, 2]]
distances, indices = KDTree(points).query([[3, 4.5]])
print("kd-tree: nearest to (3, 4.5) is", points[indices[0, 0]], f"at {distances[0, 0]:.3f}")

rows = np.column_stack([list("111112222233333"), list("SMMSSSMMLLLMMLL")])
labels = [-1, -1, 1, 1, -1, -1, -1, 1, 1, 1, 1, 1, 1, 1, -1]
for smoothing in (0, 1):
    bayes = CategoricalNB(alpha=smoothing, prior_alpha=smoothing).fit(rows, labels)
    probability = bayes.predict_proba([["2", "S"]])[0, 0]
    print(f"Naive Bayes, smoothing {smoothing}: P(y = -1 | 2, S) = {probability:.4f}")

boxes = CategoricalHMM(3)
boxes.startprob_ = [0.2, 0.4, 0.4]
boxes.transmat_ = [[0.5, 0.2, 0.3], [0.3, 0.5, 0.2], [0.2, 0.3, 0.5]]
boxes.emissionprob_ = [[0.5, 0.5], [0.4, 0.6], [0.7, 0.3]]
red_white_red = [[0], [1], [0]]
probability = math.exp(boxes.score(red_white_red))
print(f"Boxes and balls: probability {probability:.6f}, path {boxes.predict(red_white_red)}")

similarity = SubsequenceKernel(2, decay=0.5)(["cat"], ["car"])[0, 0]
print(f"Subsequence kernel of cat and car: {similarity:.4f}")
