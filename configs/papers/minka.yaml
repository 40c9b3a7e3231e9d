# Minka (2003): optimisers on independent columns, and on the same columns shifted by 10.
data: {source: logistic_truth, rows: 300, features: 100, signal: 1.414214, shift: [0, 10]}
steps: 30000
tol: 1e-6
solvers: [newton, fixed_hessian, conjugate_gradient]
seeds: {range: 8}
