// The sources that real Paddle builds too, as one file, which halves the time that it takes.
#include "gradients.cc"
#include "maths.cc"
