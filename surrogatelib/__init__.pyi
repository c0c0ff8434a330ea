from .api.acceleration import Accelerated as Accelerated
from .api.acceleration import accelerate as accelerate
from .api.adaptation import adapt as adapt
from .api.compilation import compile as compile
from .api.export import export as export
from .api.extremes import find_extreme as find_extreme
from .api.guarding import guard as guard
from .api.loading import load as load
from .api.optimization import optimize as optimize
from .api.results import cached_result as cached_result
from .api.results import load_result as load_result
from .core.errors import Notice as Notice
from .core.errors import UserError as UserError
from .core.examples import Examples as Examples
from .core.io.provenance import Provenance as Provenance
from .core.io.tables import TableFile as TableFile
from .core.program import Outputs as Outputs
from .core.program import Program as Program
from .core.scores import Goal as Goal
from .core.scores import Metrics as Metrics
from .core.spaces.boxes import Box as Box
from .core.spaces.parameters import ParameterSpace as ParameterSpace
from .core.surrogate import Candidate as Candidate
from .core.surrogate import Retraining as Retraining
from .core.surrogate import Surrogate as Surrogate
from .numeric.guarding.guard import Guard as Guard
from .numeric.guarding.guard import GuardedAnswers as GuardedAnswers
from .techniques.adaptation.result import Adaptation as Adaptation
from .techniques.analysis.sensitivity import sensitivity as sensitivity
from .techniques.compilation.result import Compilation as Compilation
from .techniques.optimization.calibration.result import CurveFit as CurveFit
from .techniques.optimization.extremes.result import Optimum as Optimum
from .techniques.optimization.posterior_samples import Posterior as Posterior
from .techniques.optimization.result import Optimization as Optimization
from .techniques.optimization.stage import Stage as Stage
from .techniques.optimization.stages.coordinate_descent import (
    CoordinateDescent as CoordinateDescent,
)
from .techniques.optimization.stages.gauss_newton import GaussNewton as GaussNewton
from .techniques.optimization.stages.multi_start import MultiStart as MultiStart
from .techniques.optimization.stages.surrogate_descent import SurrogateDescent as SurrogateDescent
from .techniques.optimization.trials import Milestone as Milestone
from .techniques.optimization.trials import Trials as Trials
from .techniques.reporting.result import Result as Result

__version__: str
