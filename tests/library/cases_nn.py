from rule_table import NATIVE, Case

from adcompiler import nn
from adcompiler._convolution import rules

CASES = [
    Case(
        nn.conv,
        (2, 4, 5, 6),
        (6, 2, 2, 3),
        groups=2,
        stride=[(2, 1), 1],
        padding=[1, 0],
        complex=True,
        tier=NATIVE,
        covers=[rules.correlate, rules.to_images, rules.to_kernels],
    ),
    Case(nn.conv, (2, 2, 7), (3, 2, 2), dilation=[3, 1], padding="same", tier=NATIVE),
    Case(nn.conv, (1, 2, 4, 3, 4), (2, 2, 2, 1, 3), stride=2, padding=(0, 1, 2), tier=NATIVE),
    Case(
        [nn.max_pool, nn.avg_pool], (2, 2, 5, 4), 3, stride=[2, None], padding=[1, 0], tier=NATIVE
    ),
    Case(
        nn.max_pool,
        2,
        at=[[[[1.0, 1.0, 0.0, 2.0]]]],
        gradient=[[[[0.5, 0.5, 0.0, 1.0]]]],
        tier=NATIVE,
    ),
    Case(nn.dense, (3,), (2, 3), (2,), tier=NATIVE),
    Case(nn.dense, (3, 4), (2, 3), (2,), tier=NATIVE),
    Case(nn.relu, (4,), tier=NATIVE),
    Case([nn.softmax, nn.log_softmax], (2, 3), axis=[-1, 0], tier=NATIVE),
    Case(nn.log_softmax, at=[[0.0, -2000.0]], gradient=[[-1.0, 1.0]], tier=NATIVE),
]
