"""ONNX files shaped as other tools write them."""

import numpy as np
from onnx import numpy_helper, parser

SIGNATURE = "(float[N,12] obs) => (float[N,4] action)"


def onnx_file(body, signature=SIGNATURE, opset=17, producer="", **constants):
    """From ONNX's text syntax. A tuple stands for seeded weights of that shape."""
    header = f'<ir_version: 8, opset_import: ["" : {opset}, "ai.onnx.ml" : 1]>'
    model = parser.parse_model(f"{header} g {signature} {{ {body} }}")
    model.producer_name = producer
    random = np.random.default_rng(1)
    for name, value in constants.items():
        array = random.normal(0, 0.3, value) if isinstance(value, tuple) else np.asarray(value)
        array = array.astype(np.float32) if array.dtype.kind == "f" else array
        model.graph.initializer.append(numpy_helper.from_array(array, name))
    return model.SerializeToString()


DENSE = {"w1": (12, 16), "b1": (16,), "w2": (16, 4), "b2": (4,)}
RECURRENT = (
    "(float[N,12] obs, float[N,4] last_action, float[N,6] state)"
    " => (float[N,4] action, float[N,6] next_state)"
)

CONVERTIBLE = {
    "pytorch": onnx_file(
        """a = Flatten(obs) b = Gemm<transB=1>(a, w1, b1) c = Tanh(b) d = Gemm<transB=1>(c, w2, b2)
        low = Constant<value = float {-1}>() high = Constant<value = float {1}>()
        action = Clip(d, low, high)""",
        **DENSE | {"w1": (16, 12), "w2": (4, 16)},
    ),
    "fixed batch, other names": onnx_file(
        "a = Gemm<alpha=0.5, beta=2.0>(input, w1, b1) b = Relu(a) output = Gemm(b, w2)",
        "(float[1,12] input) => (float[1,4] output)",
        **DENSE,
    ),
    "keras, normalised": onnx_file(
        """a = Sub(obs, mean) s = Sqrt(variance) m = Max(s, tiny) b = Div(a, m) c = Clip(b, low, high)
        d = MatMul(c, w1) e = Add(d, b1) f = Sigmoid(e) g = MatMul(f, w2) h = Add(b2, g) i = Tanh(h)
        j = Mul(i, scale) action = Identity(j)""",
        **DENSE,
        mean=(1, 12),
        variance=np.linspace(0.1, 9, 12),
        tiny=1e-7,
        low=-4.0,
        high=5.0,
        scale=(4,),
    ),
    "sklearn, which gives one column": onnx_file(
        """s = ai.onnx.ml.Scaler<offset=[0.5], scale=[0.25]>(X)
        a = Cast<to=1>(s) b = MatMul(a, w1) c = Add(b, b1) d = Relu(c) e = MatMul(d, w2) f = Add(e, b2)
        variable = Reshape(f, shape)""",
        "(float[N,12] X) => (float[N,1] variable)",
        producer="skl2onnx",
        **DENSE,
        shape=[-1, 1],
    ),
    "old clip, one side": onnx_file(
        "a = Gemm(obs, w1, b1) b = Clip<min=0.25>(a) c = Gemm(b, w2, b2) action = Clip<max=0.5>(c)",
        opset=10,
        **DENSE,
    ),
    "slices and a skip": onnx_file(
        """a = Slice(obs, start, end, axis) b = Gemm(obs, w1, b1) c = LeakyRelu<alpha=0.1>(b)
        d = Concat<axis=-1>(c, a) e = MatMul(d, wide) f = Neg(a) action = Add(e, f)""",
        **DENSE,
        start=[3],
        end=[7],
        axis=[1],
        wide=(20, 4),
    ),
    "batch normalisation": onnx_file(
        "a = Gemm(obs, w1) b = BatchNormalization(a, k, b1, m, v) c = Tanh(b) action = Gemm(c, w2, b2)",
        **DENSE,
        k=(16,),
        m=(16,),
        v=np.linspace(0.5, 2, 16),
    ),
    "a critic beside it": onnx_file(
        "a = Gemm(obs, w1, b1) action = Gemm(a, w2, b2) value = Softplus(a)",
        "(float[N,12] obs) => (float[N,4] action, float[N,16] value)",
        **DENSE,
    ),
    "gated recurrent": onnx_file(
        """a = Concat<axis=1>(obs, last_action, state) b = MatMul(a, w) c, d = Split<axis=1>(b)
        gate = Sigmoid(c) new = Tanh(d) e = Sub(state, new) f = Mul(gate, e) next_state = Add(new, f)
        action = MatMul(next_state, out)""",
        RECURRENT,
        w=(22, 12),
        out=(6, 4),
    ),
}
WITH_ELU = onnx_file("a = Gemm(obs, w1, b1) b = Elu(a) action = Gemm(b, w2, b2)", **DENSE)
