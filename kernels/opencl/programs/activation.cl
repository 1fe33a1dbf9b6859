// The functions of kernels/function.h, whose numbers the host defines.

// In this form, a NaN passes through.
float bounded(float x, float low, float high) {
  const float raised = x < low ? low : x;
  return raised > high ? high : raised;
}

float sigmoid(float x) { return 1.0f / (1.0f + exp(-x)); }

// A convolution's tile has dozens of calls, so inlining would make its kernel huge.
__attribute__((noinline)) float activate_slowly(int function, float x, float alpha, float beta) {
  switch (function) {
    case SIGMOID:
      return sigmoid(x);
    case TANH:
      return tanh(x);
    case GELU:
      return x * fma(0.5f, erf(x * M_SQRT1_2_F), 0.5f);
    case GELU_TANH:  // (1 + tanh(u)) / 2 is sigmoid(2u).
      return x * sigmoid(x * M_2_SQRTPI_F * M_SQRT2_F * fma(0.044715f * x, x, 1.0f));
    case ERF:
      return erf(x);
    case EXP:
      return exp(x);
    case HARD_SIGMOID:
      return bounded(fma(alpha, x, beta), 0.0f, 1.0f);
    case HARD_SWISH:
      return x * bounded(fma(1.0f / 6, x, 0.5f), 0.0f, 1.0f);
    case SWISH:
      return x * sigmoid(alpha * x);
    default:  // LeakyRelu, and PRelu with its slope as alpha.
      return x < 0 ? x * alpha : x;
  }
}

// Only PRelu reads `slope`.
float activate(struct ActivationArgument activation, float x, global const Stored* slope) {
  if (activation.function == CLIP) return bounded(x, activation.alpha, activation.beta);
  const float alpha = activation.function == PRELU ? load(slope) : activation.alpha;
  return activate_slowly(activation.function, x, alpha, activation.beta);
}
