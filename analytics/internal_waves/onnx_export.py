"""Export of an internal-wave classifier to ONNX, to run on a buoy's controller."""

import numpy as np
import onnx

from analytics.internal_waves.classifier import (
    GRADIENT_DAMPING_FRACTION,
    INPUT_STEPS,
    STRIDE,
    WINDOW_STEPS,
    InternalWaveClassifier,
)

# The same computation as `InternalWaveClassifier.predict_window_probabilities`.
_GRAPH_TEMPLATE = """
<ir_version: 8, opset_import: ["" : 17]>
internal_waves (float[N, {step_count}, {depth_count}] temperature) => (float[N, 2] probability) {{
    early = Gather <axis = 1> (temperature, early_steps)
    middle = Gather <axis = 1> (temperature, middle_steps)
    late = Gather <axis = 1> (temperature, late_steps)
    {median_over_steps}
    mean = ReduceMean <axes = [1]> (despiked)
    gradient = MatMul (mean, gradient_matrix)
    absolute_gradient = Abs (gradient)
    mean_gradient = ReduceMean <axes = [2]> (absolute_gradient)
    relative_damping = Mul (mean_gradient, damping_fraction)
    damping = Add (relative_damping, gradient_floor)
    gradient_squared = Mul (gradient, gradient)
    damping_squared = Mul (damping, damping)
    denominator = Add (gradient_squared, damping_squared)
    metres_per_degree = Div (gradient, denominator)
    anomaly = Sub (despiked, mean)
    displacement = Mul (anomaly, metres_per_degree)
    above = Gather <axis = 2> (displacement, depths_above)
    below = Gather <axis = 2> (displacement, depths_below)
    {median_over_depths}
    scaled = Mul (median_displacement, input_scale)
    compressed = Asinh (scaled)
    input = Transpose <perm = [0, 2, 1]> (compressed)
    convolved = Conv <strides = [{stride}], pads = [1, 1]> (input, kernels, kernel_bias)
    rectified = Relu (convolved)
    features = Flatten (rectified)
    dense = Gemm <transB = 1> (features, hidden_weights, hidden_bias)
    hidden = Relu (dense)
    logits = Gemm <transB = 1> (hidden, output_weights, output_bias)
    probability = Softmax (logits)
}}
"""
_MEDIAN_TEMPLATE = """
    {output}_low = Min ({first}, {second})
    {output}_high = Max ({first}, {second})
    {output}_capped = Min ({output}_high, {third})
    {output} = Max ({output}_low, {output}_capped)
"""
_LAYER_NAMES = (
    "kernels",
    "kernel_bias",
    "hidden_weights",
    "hidden_bias",
    "output_weights",
    "output_bias",
)


def export_to_onnx(classifier: InternalWaveClassifier) -> bytes:
    """Return the classifier, including its preprocessing, as a serialised ONNX model.

    The input "temperature" is in degC, with the shape (windows, INPUT_STEPS, depths) and the oldest
    step first. The output "probability" (windows, 2) is that of no wave, then that of a wave.
    """
    model = onnx.parser.parse_model(
        _GRAPH_TEMPLATE.format(
            step_count=INPUT_STEPS,
            depth_count=len(classifier.depths),
            stride=STRIDE,
            median_over_steps=_MEDIAN_TEMPLATE.format(
                output="despiked", first="early", second="middle", third="late"
            ),
            median_over_depths=_MEDIAN_TEMPLATE.format(
                output="median_displacement", first="above", second="displacement", third="below"
            ),
        )
    )
    steps = np.arange(WINDOW_STEPS)
    depths_above, depths_below = classifier.adjacent_depth_indices
    integer_constants = {
        "early_steps": steps,
        "middle_steps": steps + 1,
        "late_steps": steps + 2,
        "depths_above": depths_above,
        "depths_below": depths_below,
    }
    float_constants = dict(zip(_LAYER_NAMES, classifier.layers, strict=True)) | {
        "gradient_matrix": classifier.gradient_matrix,
        "damping_fraction": GRADIENT_DAMPING_FRACTION,
        "gradient_floor": classifier.gradient_floor,
        "input_scale": classifier.input_scale,
    }
    for constants, dtype in ((integer_constants, np.int64), (float_constants, np.float32)):
        model.graph.initializer.extend(
            onnx.numpy_helper.from_array(np.array(constant, dtype), name)
            for name, constant in constants.items()
        )
    depths = " ".join(f"{depth:g}" for depth in classifier.depths)
    onnx.helper.set_model_props(
        model, {"depths_m": depths, "step_s": f"{classifier.step_seconds:g}"}
    )
    return model.SerializeToString()
