"""A small camera pipeline from scikit-image's operators, whose settings are whole numbers.

The scene is a part of scikit-image's photograph `camera` (by Lav Varshney, CC0). The sensor is
simulated: it darkens the scene, and adds photon noise and some stuck pixels.
"""

import warnings

import numpy as np
from skimage import exposure, filters

SETTINGS = {
    "despeckle": {"low": 0, "high": 4, "type": "int"},
    "blur": {"low": 0, "high": 7, "type": "int"},
    "sharpen": {"low": 0, "high": 7, "type": "int"},
    "gain": {"low": 0, "high": 7, "type": "int"},
    "gamma": {"low": 0, "high": 7, "type": "int"},
    "black": {"low": 0, "high": 7, "type": "int"},
}

_PHOTONS_AT_WHITE = 400
_STUCK_SHARE = 0.02


def _scene() -> np.ndarray:
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "IProgress")  # of a progress bar that nothing here shows
        from skimage.data import camera

    return camera()[80:208, 180:308].reshape(64, 2, 64, 2).mean(axis=(1, 3)) / 255


SCENE = _scene()


def _sensor_reading() -> np.ndarray:
    random = np.random.default_rng(0)
    light = 0.04 + 0.55 * SCENE**1.6
    counted = random.poisson(_PHOTONS_AT_WHITE * light) / _PHOTONS_AT_WHITE
    return np.where(random.random(SCENE.shape) < _STUCK_SHARE, 1, counted)


RAW = _sensor_reading()


def develop(
    despeckle: int, blur: int, sharpen: int, gain: int, gamma: int, black: int
) -> np.ndarray:
    """Turn the sensor's reading into an 8-bit picture, whose values run from 0 to 1."""
    # A pixel that is too far from the median of its neighbours is replaced by that.
    median = filters.median(RAW)
    image = np.where(abs(RAW - median) > 0.8 / 2**despeckle, median, RAW)
    image = filters.gaussian(image, sigma=0.3 + 0.15 * blur)
    image = filters.unsharp_mask(image, radius=1.5, amount=0.25 * sharpen)
    image = np.clip((image - 0.01 * black) * (1 + 0.15 * gain), 0, 1)
    image = exposure.adjust_gamma(image, 1 - 0.08 * gamma)
    return np.round(255 * image) / 255


# An exercise recovers these settings from their picture.
RIVAL_SETTINGS = (3, 6, 2, 1, 6, 5)
RIVAL_PICTURE = develop(*RIVAL_SETTINGS)
