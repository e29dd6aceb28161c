"""JAX's functions and primitives in the words of the record."""

from nnvet.model.kinds import Kind

SAMPLERS = frozenset(
    """ball bernoulli beta binomial bits categorical cauchy chisquare choice dirichlet exponential
    gamma geometric gumbel laplace loggamma logistic lognormal multinomial multivariate_normal
    normal orthogonal pareto permutation poisson rademacher randint rayleigh triangular
    truncated_normal uniform""".split()  # noqa: SIM905
)
_KINDS = {
    Kind.CREATE: "zeros ones full empty arange linspace eye identity tri iota",
    Kind.LIKE: "zeros_like ones_like full_like empty_like",
    Kind.IMPORT: "tensor",
    Kind.COPY: "clone detach",
    Kind.CAST: "cast",
    Kind.ELEMENTWISE: """add sub mul div pow neg abs sign square sqrt rsqrt cbrt reciprocal exp exp2
        expm1 log log1p log2 log10 logaddexp xlogy sin cos tan asin acos atan atan2 sinh cosh tanh
        asinh acosh atanh erf erfinv lgamma digamma floor ceil round trunc floor_divide remainder
        hypot maximum minimum clamp where nan_to_num isnan isinf isfinite eq ne lt le gt ge and or
        xor not relu relu6 leaky_relu elu selu celu gelu silu mish softplus sigmoid log_sigmoid
        hard_sigmoid hard_tanh logit heaviside isclose""",
    Kind.RESHAPE: "reshape flatten squeeze unsqueeze",
    Kind.TRANSPOSE: "transpose",
    Kind.EXPAND: "expand",
    Kind.REPEAT: "tile repeat_interleave",
    Kind.CONCAT: "concat",
    Kind.STACK: "stack",
    Kind.SPLIT: "split unbind",
    Kind.INDEX: "index",
    Kind.GATHER: "gather index_select",
    Kind.ASSIGN: "assign",
    Kind.SCATTER: "scatter scatter_add",
    Kind.REDUCE: """sum mean prod max min argmax argmin std var norm logsumexp all any median nansum
        nanmean average count_nonzero""",
    Kind.ALONG: "softmax log_softmax cumsum cumprod sort argsort flip roll topk standardize",
    Kind.MATMUL: "matmul",
    Kind.EINSUM: "einsum",
    Kind.CONV: "conv",
    Kind.POOL: "max_pool avg_pool",
    Kind.RESIZE: "resize",
    Kind.PAD: "pad",
    Kind.EMBEDDING: "one_hot",
    Kind.ATTENTION: "attention",
}
_KIND_OF = {name: kind for kind, names in _KINDS.items() for name in names.split()}

# The record's name, and JAX's spellings of it.
_SPELLINGS = {
    "add": "add_any",
    "sub": "subtract",
    "mul": "multiply",
    "div": "divide true_divide",
    "pow": "power integer_pow float_power",
    "neg": "negative",
    "abs": "absolute",
    "asin": "arcsin",
    "acos": "arccos",
    "atan": "arctan",
    "atan2": "arctan2",
    "asinh": "arcsinh",
    "acosh": "arccosh",
    "atanh": "arctanh",
    "erfinv": "erf_inv",
    "sigmoid": "logistic expit",
    "round": "rint around",
    "remainder": "rem mod",
    "clamp": "clip",
    "where": "select_n",
    "isfinite": "is_finite",
    "eq": "equal",
    "ne": "not_equal",
    "lt": "less",
    "le": "less_equal",
    "gt": "greater",
    "ge": "greater_equal",
    "and": "bitwise_and logical_and",
    "or": "bitwise_or logical_or",
    "xor": "bitwise_xor logical_xor",
    "not": "invert logical_not",
    "tensor": "array asarray",
    "clone": "copy device_put sharding_constraint stage",
    "detach": "stop_gradient",
    "cast": "astype convert_element_type",
    "flatten": "ravel",
    "unsqueeze": "expand_dims",
    "transpose": "swapaxes moveaxis matrix_transpose permute_dims",
    "expand": "broadcast_to broadcast_in_dim",
    "repeat_interleave": "repeat",
    "concat": "concatenate hstack vstack",
    "split": "array_split",
    "unbind": "unstack",
    "index": "getitem slice dynamic_slice",
    "gather": "take_along_axis",
    "index_select": "take",
    "assign": "dynamic_update_slice",
    "scatter_add": "scatter-add",
    "sum": "reduce_sum",
    "prod": "reduce_prod",
    "max": "reduce_max amax",
    "min": "reduce_min amin",
    "all": "reduce_and reduce_all",
    "any": "reduce_or reduce_any",
    "norm": "vector_norm",
    "flip": "rev",
    "topk": "top_k",
    "matmul": "dot",
    "einsum": "dot_general",
    "conv": "conv_general_dilated",
    "max_pool": "reduce_window_max",
    "avg_pool": "reduce_window_sum",
    "attention": "dot_product_attention",
}
_NAME_OF = {word: name for name, words in _SPELLINGS.items() for word in words.split()}
# As primitives these compare two arrays; as functions they reduce one.
_PRIMITIVES = {"max": "maximum", "min": "minimum"}


def of_function(spelling: str) -> tuple[str, Kind]:
    word = spelling.strip("_")
    name = _NAME_OF.get(word, word)
    return name, _KIND_OF.get(name, Kind.OTHER)


def of_primitive(spelling: str) -> tuple[str, Kind]:
    return of_function(_PRIMITIVES.get(spelling, spelling))
