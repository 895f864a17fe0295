"""The metrics, with one family in each module.

A metric's class defines its row statistics, their merge rules and its formula. Its limit setting,
its column in reports and its JSON key are all derived from that class.
"""

from mlgate.metrics import asymmetric, extremes, percentage, probabilistic, scale_dependent, scaled
from mlgate.metrics.base import Metric

BUILT_IN_METRICS: dict[str, type[Metric]] = {
    metric.name: metric
    for family in (scale_dependent, percentage, scaled, asymmetric, probabilistic, extremes)
    for metric in family.FAMILY
}
