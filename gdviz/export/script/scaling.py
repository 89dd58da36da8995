"""Script lines that load and scale the data, and convert the result back to data units."""

import numpy as np

from gdviz.export.script.builder import Script, ScriptableModel, format_function
from gdviz.models.common.polynomials import build_expansion_matrix
from gdviz.models.common.scaling import RANK_TOLERANCE, TERM_ROUNDING_TOLERANCE, Scaling, compute_whitening

POLYNOMIAL_SOURCE = format_function(
    "expand_polynomial(X)",
    '"""Return the polynomial features up to DEGREE, in scikit-learn\'s order."""',
    "powers, columns = range(1, DEGREE + 1), range(X.shape[1])",
    "terms = [term for power in powers for term in combinations_with_replacement(columns, power)]",
    "return np.column_stack([X[:, term].prod(axis=1) for term in terms])",
)


class ScalingWriter:
    """A writer of scaling code. The constructor emits the lines that load and scale `X` and `y`."""

    def __init__(self, script: Script, objective: ScriptableModel) -> None:
        self._script, self._objective, scaling = script, objective, objective.scaling
        self._is_centered = scaling.is_centered and scaling.name != "none"
        self.is_whitened = scaling.whitening_matrix is not None
        self.has_x_scale = scaling.name not in ("none", "center")
        self.has_y_scale = scaling.name in ("standard", "whiten") and not objective.class_count
        self._has_y_mean = self._is_centered and scaling.name != "features" and not objective.class_count
        lines = script.setup_lines
        lines += ["data = np.loadtxt(DATA.splitlines())", "X, y = data[:, :-1], data[:, -1]"]
        if objective.class_count > 2:
            lines.append("y = np.eye(len(CLASSES))[y.astype(int)]  # one-hot encoding")
        if scaling.feature_scaling:
            lines += ["", "# Standardize x first, so that high powers lose no precision."]
            lines += self._build_standardization_lines(
                "X", "raw", self._is_centered, True, _has_constant_column(scaling.feature_scaling)
            )
        if scaling.degree > 1:
            script.add_constant("DEGREE", scaling.degree)
            script.imports.add("from itertools import combinations_with_replacement")
            script.functions.append(POLYNOMIAL_SOURCE)
            lines.append("X = expand_polynomial(X)")
        if scaling.name != "none":
            lines += ["", "# Feature scaling changes the trajectory, but not the optimum."]
            has_constant = (
                _has_constant_column(scaling)
                if self.has_x_scale
                else not np.ptp(objective.train[:, :-1], axis=0).all()
            )
            lines += self._build_standardization_lines(
                "X", "x", self._is_centered, self.has_x_scale, has_constant
            )
            lines += self._build_standardization_lines(
                "y", "y", self._has_y_mean, self.has_y_scale, not np.ptp(objective.train[:, -1])
            )
        if self.is_whitened:
            lines += self._build_whitening_lines()

    def _build_standardization_lines(
        self, array: str, name: str, with_mean: bool, with_std: bool, is_constant: bool
    ) -> list[str]:
        axis = "axis=0" * (array == "X")
        has_intercept = self._objective.has_intercept
        std = f"{array}.std({axis})" if has_intercept else f"np.sqrt(np.mean({array}**2, axis=0))"
        # Products of scaled columns may be constant up to rounding error.
        variation_test = "np.ptp(X, axis=0)" + (
            f" > {RANK_TOLERANCE}" if name == "x" and self._objective.scaling.feature_scaling else ""
        )
        if is_constant and has_intercept:  # the standard deviation is zero
            std = f"np.where({variation_test}, {std}, 1)" if axis else "abs(y[0]) or 1.0"
        elif is_constant:
            std = f"np.where({array}.any(axis=0), {std}, 1)"
        mean = f"{array}.mean({axis})"
        if is_constant:  # rounding in the mean would leave the centered column slightly nonzero
            mean = f"np.where({variation_test}, {mean}, X[0])" if axis else "y[0]"
        lines = [f"{name}_mean = {mean}"] * with_mean + [f"{name}_scale = {std}"] * with_std
        centered = f"({array} - {name}_mean)" if with_std else f"{array} - {name}_mean"
        scaled = (centered if with_mean else array) + f" / {name}_scale" * with_std
        return [*lines, f"{array} = {scaled}"] if lines else []

    def _build_whitening_lines(self) -> list[str]:
        objective, scaling = self._objective, self._objective.scaling
        lines = ["", "# Whitening also decorrelates the features.", "transform_matrix = np.diag(1 / x_scale)"]
        if scaling.feature_scaling:
            self._script.engine_functions.append(build_expansion_matrix)
            offsets = "-raw_mean / raw_scale" if self._is_centered else "0 * raw_scale"
            expansion = f"build_expansion_matrix({offsets}, 1 / raw_scale, DEGREE)"
            lines.append(f"transform_matrix = {expansion} @ transform_matrix")
            lines += [
                f"X[np.abs(X) < {TERM_ROUNDING_TOLERANCE}] = 0  # rounding error"
            ] * _has_constant_column(scaling)
        self._script.engine_functions.append(compute_whitening)
        svd_input = "X / np.sqrt(len(X))"
        if scaling.ridge or len(objective.train) < len(scaling.means):
            self._script.add_constant(
                "RIDGE", scaling.ridge, "curvature of the penalty relative to that of the data"
            )
            svd_input = f"np.vstack([{svd_input}, np.sqrt(RIDGE) * transform_matrix])"
        return [
            *lines,
            f"svd_input = {svd_input}",
            "_, singular_values, Vt = np.linalg.svd(svd_input, full_matrices=False)",
            "whitening = compute_whitening(X / np.sqrt(len(X)), singular_values, Vt)",
            "X, transform_matrix = X @ whitening, transform_matrix @ whitening",
        ]

    def format_y_scale_divisor(self, power: int) -> str:
        """Return the source that divides by ``y_scale**power``, or "" if y is not scaled."""
        return (" / y_scale" + f"**{power}" * (power > 1)) * self.has_y_scale

    def format_weight_conversion(self) -> tuple[str, str]:
        """Return the source suffixes that convert weights to data units, and their gradient back."""
        scale = " * y_scale" * self.has_y_scale
        if self.is_whitened:
            return f" @ transform_matrix.T{scale}", f" @ transform_matrix{scale}"
        scale += " / x_scale" * self.has_x_scale
        return scale, scale

    def add_inverse_transform(self, first_layer: str, last_layer: str = "") -> None:
        """Add the final lines that convert `theta` to data units.

        `first_layer` and `last_layer` are source lines that bind `weights` and `bias` to views of `theta`.
        """
        x_lines = (
            ["weights[:] = weights @ transform_matrix.T"]
            if self.is_whitened
            else ["weights /= x_scale"] * self.has_x_scale
        )
        is_prescaled = self._objective.scaling.feature_scaling is not None
        means = "expand_polynomial(data[:, :-1]).mean(axis=0)" if is_prescaled else "x_mean"
        x_lines += [f"bias -= weights @ {means}"] * self._is_centered
        y_lines = ["weights *= y_scale"] * self.has_y_scale
        y_lines += ["bias *= y_scale"] * (self.has_y_scale and self._objective.has_intercept)
        y_lines += ["bias += y_mean"] * self._has_y_mean
        if x_lines:
            last_layer_lines = [last_layer] if last_layer and y_lines else []
            self._script.final_lines += [
                "# Convert the parameters to the data's units.",
                first_layer,
                *x_lines,
                *last_layer_lines,
                *y_lines,
            ]


def _has_constant_column(scaling: Scaling) -> bool:
    """Return whether `scaling` has a standard deviation of 1, the value assigned to constant columns."""
    return bool(np.any(scaling.stds == 1))
