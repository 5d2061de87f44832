from . import columns as columns
from . import density as density
from . import distributions as distributions
from . import fitting as fitting
from . import hmm as hmm
from . import kernel_density as kernel_density
from . import kernels as kernels
from . import linear as linear
from . import mcmc as mcmc
from . import montecarlo as montecarlo
from . import naive_bayes as naive_bayes
from . import neighbors as neighbors
from . import pairs as pairs
from . import perceptron as perceptron
from . import predictor as predictor
from . import preprocessing as preprocessing
from . import runtime as runtime
from . import sampling as sampling
from . import svm as svm

__version__: str
