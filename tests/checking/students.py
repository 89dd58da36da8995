"""Correct and buggy gradient descent loops in student style, sharing no code with gdviz.

Each yields the initial parameters and those after every step, with the intercept last.
"""

import numpy as np


def train_row_by_row(x, y, lr, steps, start, bug=None):
    """Train in pure Python on one feature, with the mean squared error."""
    (m, b), n = map(float, start), len(x)
    x, y = x.ravel().tolist(), y.tolist()
    yield m, b
    dm = db = 0.0
    for _ in range(steps):
        if bug != "accumulated":
            dm = db = 0.0
        for i in range(1 if bug == "skipped-row" else 0, n):
            error = m * x[i] + b - y[i]
            if bug == "last-row":
                dm, db = 2 * error * x[i], 2 * error
            else:
                dm += 2 * error * (1 if bug == "missing-x" else x[i])
                db += 2 * error
        dm, db = dm / n, db / n
        if bug == "swapped":
            dm, db = db, dm
        m = m + lr * dm if bug == "uphill" else m - lr * dm
        if bug == "sequential":
            db = 2 / n * sum(m * xi + b - yi for xi, yi in zip(x, y, strict=True))
        if bug != "frozen":
            b = b + lr * db if bug == "uphill" else b - lr * db
        yield m, b


def train_with_design_matrix(x, y, lr, steps, start, bug=None, link=lambda z: z, dtype=float):
    """Train on a design matrix with the intercept first and the halved loss, as in Ng's first course."""
    n = len(y)
    design_matrix, y = np.c_[np.ones(n), x].astype(dtype), y.astype(dtype)
    theta = np.roll(start, 1).astype(int if bug == "truncated" else dtype)
    yield np.roll(theta, -1)
    h, g = link(design_matrix @ theta), 0
    for _ in range(steps):
        if bug != "stale":
            h = link(design_matrix @ theta)
        row_slice = slice(n - 1 if bug == "skipped-row" else n)
        g = (g if bug == "accumulated" else 0) + design_matrix[row_slice].T @ (h - y)[row_slice] / n
        for j in range(len(theta)):
            if bug == "sequential":
                g[j] = (link(design_matrix @ theta) - y) @ design_matrix[:, j] / n
            if bug == "missing-x":
                g[j] = np.sum(h - y) / n
            if bug != "frozen" or j != 1:
                theta[j] = theta[j] + (lr if bug == "uphill" else -lr) * g[j]
        yield np.roll(theta, -1)


def train_logistic(x, y, lr, steps, start, bug=None):
    return train_with_design_matrix(x, y, lr, steps, start, bug, lambda z: 1 / (1 + np.exp(-z)))


def train_float32(x, y, lr, steps, start, bug=None):
    return train_with_design_matrix(x, y, lr, steps, start, bug, dtype=np.float32)


def train_with_column_vectors(x, y, lr, steps, start, bug=None):
    """Train with separate `w` and `b`, column vectors and the summed loss."""
    w, b, target = np.array(start[:-1], float)[:, None], start[-1], y if bug == "broadcast" else y[:, None]
    yield *w.ravel(), b
    for _ in range(steps):
        error = x @ w + b - target
        if bug == "sequential":
            b = b - lr * 2 * np.sum(error)
            error = x @ w + b - target
        else:
            b = b - lr * 2 * len(y) * np.mean(error)
        w = w - lr * 2 * len(y) * np.array([[np.mean(error * x[:, [j]])] for j in range(len(w))])
        yield *w.ravel(), b


def train_minibatch_ridge(x, y, lr, steps, start, bug=None, batch_size=8, l2=0.05):
    """Train ridge regression on sequential mini-batches."""
    w, b = np.array(start[:-1], float), start[-1]
    yield *w, b
    batch_starts = range(0, len(y), batch_size)
    for step in range(steps):
        x_batch, y_batch = (array[batch_starts[step % len(batch_starts)] :][:batch_size] for array in (x, y))
        error = x_batch @ w + b - y_batch
        dw, db = 2 * x_batch.T @ error / len(y_batch) + 2 * l2 * w, 2 * error.mean()
        if bug == "penalised-intercept":
            db += 2 * l2 * b
        if bug == "last-row":
            dw, db = 2 * x_batch[-1] * error[-1] / len(y_batch) + 2 * l2 * w, 2 * error[-1] / len(y_batch)
        w, b = w - lr * dw, b - lr * db
        yield *w, b


def train_adam(x, y, lr, steps, start, bug=None):
    design_matrix, theta = np.c_[x, np.ones(len(y))], np.array(start, float)
    m = v = np.zeros(len(theta))
    yield theta
    for t in range(1, steps + 1):
        g = design_matrix.T @ (design_matrix @ theta - y) / len(y)
        m, v = 0.9 * m + 0.1 * g, 0.999 * v + 0.001 * g**2
        m_hat, v_hat = (m, v) if bug == "uncorrected" else (m / (1 - 0.9**t), v / (1 - 0.999**t))
        theta = theta + (lr if bug == "uphill" else -lr) * m_hat / (np.sqrt(v_hat) + 1e-8)
        yield theta


def train_ema_momentum(x, y, lr, steps, start, bug=None):
    design_matrix, theta = np.c_[x, np.ones(len(y))], np.array(start, float)
    velocity = np.zeros(len(theta))
    yield theta
    for _ in range(steps):
        g = 2 * design_matrix.T @ (design_matrix @ theta - y) / len(y)
        velocity = 0.9 * velocity + 0.1 * (g[::-1] if bug == "swapped" else g)
        theta = theta - lr * velocity
        yield theta


# Maps each loop to the keyword arguments that describe it and the bugs that it supports.
LOOPS = {
    train_row_by_row: ({}, "uphill sequential accumulated missing-x swapped last-row skipped-row frozen"),
    train_with_design_matrix: (
        {},
        "uphill sequential stale accumulated missing-x skipped-row frozen truncated",
    ),
    train_logistic: (
        {"model": "logistic"},
        "uphill sequential stale accumulated missing-x skipped-row frozen",
    ),
    train_float32: ({}, "uphill stale"),
    train_with_column_vectors: ({}, "broadcast sequential"),
    train_minibatch_ridge: ({"batch_size": 8, "l2": 0.05}, "penalised-intercept last-row"),
    train_adam: ({"optimizer": "adam"}, "uncorrected uphill"),
    train_ema_momentum: ({"optimizer": "momentum"}, "swapped"),
}


def make_case(loop, bug, seed):
    """Generate a case for `loop` and `bug`, with data, learning rate and print format from `seed`.

    Returns the steps, x, y, the keyword arguments, a description, and the index of the first row that `bug`
    changes by more than rounding (None if there is none).
    """
    rng = np.random.default_rng(seed)

    def sample_choice(*choices):
        return choices[rng.integers(len(choices))]

    row_count = sample_choice(7, 20, 53)
    feature_count = 1 if loop is train_row_by_row else sample_choice(1, 1, 2, 4)
    x = rng.normal(sample_choice(0, 1, 5), 1, (row_count, feature_count)) * sample_choice(0.1, 1, 1, 30)
    signal = (x - x.mean(axis=0)) / x.std(axis=0) @ rng.normal(0, 2, feature_count) + rng.normal(
        size=row_count
    )
    y = (signal + sample_choice(0, 3, 40)) * sample_choice(1, 10, 1000)
    y = (signal > np.median(signal)).astype(float) if loop is train_logistic else y
    max_curvature = np.linalg.norm(np.c_[x, np.ones(row_count)], 2) ** 2 / (
        1 if loop is train_with_column_vectors else row_count
    )
    lr = (
        float(f"{sample_choice(0.01, 0.1, 0.3, 0.8, 2.5) / max_curvature:.0e}")
        if loop is not train_adam
        else sample_choice(0.01, 0.1)
    )
    start = sample_choice(
        np.zeros(feature_count + 1), np.zeros(feature_count + 1), rng.normal(size=feature_count + 1)
    )
    start = np.trunc(start) if bug == "truncated" else start
    stride = sample_choice(1, 1, 1, 10, 7)
    first_step = sample_choice(0, 0, 1)
    logged_step_count = sample_choice(8, 30, 100)
    style, is_reversed = sample_choice("array", "round", "lines", "lines"), sample_choice(False, True)
    format_spec = sample_choice(".4f", ".6f", ".3e", ".8g", "")
    has_lr = sample_choice(True, False) or (stride == 7 and style != "lines")

    def format_log(bug):
        with np.errstate(all="ignore"):
            step_count = first_step + stride * logged_step_count
            path = np.array(list(loop(x, y, lr, step_count, start, bug)), float)[first_step::stride]
            path = np.roll(path, 1, axis=1) if is_reversed else path
            if style != "lines":
                return path if style == "array" else path.round(4), path
        lines = [", ".join(f"p{j} = {value:{format_spec}}" for j, value in enumerate(row, 1)) for row in path]
        return "\n".join(f"epoch {i * stride}: {line}, cost = 4.2" for i, line in enumerate(lines)), path

    (steps, observed), (_, reference) = format_log(bug), format_log(None)
    with np.errstate(all="ignore"):
        rounding_error = 1e-4 * (style != "array") + 1e-3 * np.abs(reference) * (
            format_spec == ".3e" or loop is train_float32
        )
        mismatch_rows = np.flatnonzero(
            np.any(np.abs(observed - reference) > 10 * rounding_error + 1e-4 * np.abs(reference), axis=1)
        )
    options = LOOPS[loop][0] | ({"lr": lr} if has_lr else {})
    description = (
        f"{row_count}x{feature_count} {lr=} start={start.any()} {stride=} {first_step=} "
        f"{logged_step_count=} {style} {format_spec} {options}"
    )
    return steps, x, y, options, description, mismatch_rows[0] if len(mismatch_rows) else None
