"""The rules on tokens as the tests of native/host/tokens.h, which says what their parameters mean."""

from __future__ import annotations

from enum import IntEnum
from typing import NamedTuple

from datacheck.rules.base import Rule
from datacheck.rules.tokens.labels import FewTargets, LossOnPadding, WrongLabel
from datacheck.rules.tokens.masks import AttendedPadding, NothingAttended, OtherSide
from datacheck.rules.tokens.positions import PositionOrder
from datacheck.rules.tokens.rows import TokenRule
from datacheck.rules.tokens.starts import RepeatedStart

# In the order of `TokenRule` in native/host/plan.h.
TokenKind = IntEnum(
    "TokenKind",
    "WRONG_LABEL LOSS_ON_PADDING FEW_TARGETS ATTENDED_PADDING NOTHING_ATTENDED OTHER_SIDE MIXED_SIDES "
    "REPEATED_START POSITION_ORDER",
    start=0,
)


class TokenTest(NamedTuple):
    kind: int
    ids: str
    mask: str | None
    token: int = 0
    number: int = 0
    flag: bool = False


def plan_token_test(rule: Rule) -> TokenTest | None:
    """None if the kernels do not know the rule. They hold tokens in 32 bits."""
    test = _test_of(rule) if isinstance(rule, TokenRule) else None
    return test if test and abs(test.token) < 2**31 and abs(test.number) < 2**31 else None


def _test_of(rule: TokenRule) -> TokenTest | None:
    lists = rule.ids, rule.mask
    match rule:
        case WrongLabel():
            return TokenTest(TokenKind.WRONG_LABEL, *lists, rule.ignore, rule.shift)
        case LossOnPadding():
            number = rule.shift if rule.mask else rule.padding or 0
            return TokenTest(TokenKind.LOSS_ON_PADDING, *lists, rule.ignore, number)
        case FewTargets():
            return TokenTest(TokenKind.FEW_TARGETS, *lists, rule.ignore, rule.least, rule.drops_first)
        case AttendedPadding():
            return TokenTest(TokenKind.ATTENDED_PADDING, *lists, rule.padding)
        case NothingAttended():
            return TokenTest(TokenKind.NOTHING_ATTENDED, *lists)
        case OtherSide(usual=None):
            return TokenTest(TokenKind.MIXED_SIDES, *lists)
        case OtherSide():
            return TokenTest(TokenKind.OTHER_SIDE, *lists, flag=rule.usual == "left")
        case RepeatedStart():
            return TokenTest(TokenKind.REPEATED_START, *lists, rule.start, flag=rule.only_first)
        case PositionOrder(restarts=None):
            has_padding = rule.padding is not None
            return TokenTest(TokenKind.POSITION_ORDER, *lists, rule.padding or 0, rule.first, has_padding)
    return None
