"""Seeded selectors that are mostly well typed, so that they run, and that try to grow."""

from volcano_py.sandbox.devices import DRIVER

OWN = f'device.attributes["{DRIVER}"]'
# A capital after `$` stands for an expression: Boolean, Int, String, bYtes, List, Map, Optional,
# Quantity, or Any. `a` and `x` are the variables of `cel.bind` and of loops.
LEAVES = {
    "B": ["true", "false", "device.allowMultipleAllocations"],
    "I": ["0", "1", "-1", "2", "64", "9223372036854775807", "-9223372036854775808", f"{OWN}.index"],
    "S": [
        *('""', '"a"', '"é😀"', '"%s"', '"%s%s"', '"%x"', r'"\x00"', '"80Gi"', '"1.2.3-rc.1"'),
        *(f'"{"ab" * 300}"', "device.driver", f"{OWN}.model"),
    ],
    "Y": ['b""', r'b"\xff"', r'b"a\xf0\x9f"', 'b"q1"', f'b"{"ab" * 300}"', f"{OWN}.firmware"],
    "L": ["[]", "[0,1,2,3,4,5,6,7,8,9]", '["a","b"]'],
    "M": ["{}", OWN, "device", "device.attributes", "device.capacity"],
    "O": ["optional.none()", f"{OWN}.?model", f"{OWN}.?absent"],
    "Q": ['quantity("1e30")', 'semver("1.0.0-a.1")', f'device.capacity["{DRIVER}"].memory'],
    "A": [
        *("null", "1e308", "-0.0", "0.0/0.0", "18446744073709551615u", "int", "a", "a", "x"),
        *('duration("1h")', 'timestamp("9999-12-31T23:59:59Z")'),
    ],
}
FORMS = {
    "B": [
        *("$A == $A", "$A != $A", "$A < $A", "$A in $L", "$A in $M", "$B && $B", "$B || $B", "!$B"),
        *("$L.all(x, $B)", "$M.exists(x, $B)", "$L.exists_one(x, $B)", "has($M.a)", "bool($A)"),
        *("$S.contains($S)", "$S.startsWith($S)", "$S.endsWith($S)", "$S.matches($S)"),
        *('$S.matches("(a*){30}b")', r'$S.matches("(?i)\\pL+")', "$O.hasValue()", "$S == $S"),
        *("isQuantity($S)", "isSemver($S, $B)", "$Q.isLessThan($Q)", "$I > $I"),
    ],
    "I": [
        *("size($A)", "$S.size()", "$I + $I", "$I * $I", "$I / $I", "$I % $I", "-($I)", "int($A)"),
        *("$S.indexOf($S)", "$S.indexOf($S, $I)", "$S.lastIndexOf($S)", "$S.lastIndexOf($S, $I)"),
        *("$Q.asInteger()", "$Q.major()", "$Q.compareTo($Y)", "timestamp($I).getDayOfYear()"),
        "duration($S).getHours()",
    ],
    "S": [
        *("$S + $S", "string($A)", "string($Y)", "$S.charAt($I)", "$S.substring($I)", "$S.trim()"),
        *("$S.substring($I, $I)", "$S.replace($S, $S)", "$S.replace($S, $S, $I)", "$S.reverse()"),
        *("$S.lowerAscii()", "$S.upperAscii()", "[$S, $S].join($S)", "$L.join()", "$S.format($L)"),
        *('"%s".format([$A])', '"%s".format([$Y])', '"%x".format([$Y])', '"%X".format([$S])'),
        *('"%.1000f %e".format([$A, $A])', '"%b%o%d".format([$I, $I, $A])', "strings.quote($S)"),
        *('"%x".format([$Q])', '"%s".format([$M])'),
    ],
    "Y": ["$Y + $Y", "bytes($S)", "$Q"],
    "L": [
        *("[$A]", "[$A, $A]", "[a,a,a,a,a,a,a,a,a,a]", "[?$O]", "$L + $L", "$L.map(x, $A)"),
        *("$M.map(x, $B, $A)", "$L.filter(x, $B)", "$S.split($S)", "$S.split($S, $I)"),
        *("optional.unwrap([$O, $O])", "$L.unwrapOpt()"),
    ],
    "M": ["{$A: $A}", "{$S: $A, $I: $A}", "{?$S: $O}", "{a: a}"],
    "O": [
        *("optional.of($A)", "optional.ofNonZeroValue($A)", "$M[?$A]", "$L[?$I]", "$O.or($O)"),
        *("$O.optMap(x, $A)", "$O.optFlatMap(x, $O)", "$L.first()", "$L.last()", "$O.?a", "$O[$A]"),
    ],
    "Q": ["quantity($S)", "semver($S, true)", "$Q.add($Q)", "$Q.sub($I)", "$Q + $Q"],
    "A": [
        *("$B", "$I", "$S", "$S", "$Y", "$L", "$L", "$M", "$O", "$Q", "$M[$A]", "$L[$I]", "a + a"),
        *("$O.value()", "$O.orValue($A)", "type($A)", "double($A)", "uint($A)", "$A - $A"),
    ],
}


def expression(random, kind, depth):
    if depth <= 0 or random.random() < 0.15:
        return random.choice(LEAVES[kind])
    anywhere = [f"cel.bind(a, $A, ${kind})", f"$B ? ${kind} : ${kind}", "dyn($A)"]
    first, *rest = random.choice(anywhere if random.random() < 0.15 else FORMS[kind]).split("$")
    return first + "".join(f"({expression(random, p[0], depth - 1)}){p[1:]}" for p in rest)


def selector(random):
    """Half of them feed a value to the same expression again and again."""
    body = expression(random, random.choice("BBA"), random.randint(1, 5))
    if random.random() < 0.5:
        step = random.choice(FORMS[random.choice("SYLMOQB")])
        for kind in LEAVES:
            step = step.replace(f"${kind}", "a" if kind != "I" else "1")
        body = f"[{body}, a == a, string(a)] == []"
        for _ in range(random.randint(1, 24)):
            body = f"cel.bind(a, {step}, {body})"
    first = expression(random, random.choice("SYLMO"), 0)
    return f'cel.bind(x, "x", cel.bind(a, {first}, {body}))'
