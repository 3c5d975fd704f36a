//! Syntax, types, operators and macros.

use super::{check, no_answers, outcome};
use crate::{Dialect, Env, Expect};

#[test]
fn literals() {
    check(&[
        ("[0x1f, -9223372036854775808, - 1, --2]", "[31,-9223372036854775808,-1,2]"),
        ("[1.5, .5, 1e3, 2.5E-1]", "[1.5,0.5,1000,0.25]"),
        ("type(1u) == uint && type(null) == null_type && type(object.map) == map && type(int) == type", "true"),
        ("type(duration('1s')) == google.protobuf.Duration", "true"),
        (r#"['\x41\101\u00e9\n', r'\d', '''a'b''', "\""]"#, r#"["AAé\n","\\d","a'b","\""]"#),
        (r"size(b'\xffé')", "3"),
        ("1 + // and then", "refused: Syntax error: mismatched input '<EOF>' expecting {'[', …"),
        ("{'a': 1, 'a': 2,}", r#"{"a":2}"#),
        ("{1: 'a', 2: 'b'}[object.two]", r#""b""#),
        ("[object.`if`, object.if, object.labels.`a.io/b-c`]", r#"[1,1,"x"]"#),
        ("9223372036854775808", "refused: invalid int literal"),
        ("'a", "refused: Syntax error: token recognition error at: ''a'"),
        (r"'\d'", r"refused: Syntax error: token recognition error at: ''\d''"),
        ("object.n = 1", "refused: Syntax error: token recognition error at: '='"),
        ("(1", "refused: Syntax error: mismatched input '<EOF>' expecting ')'"),
        ("1 2", "refused: Syntax error: mismatched input '2' expecting <EOF>"),
        ("namespace", "refused: reserved identifier: namespace"),
    ]);
}

#[test]
fn operators() {
    check(&[
        ("1 + 2 * 3 - 7 / 2 % 2", "6"),
        ("[5u + 1u - 2u, 7u * 2u / 4u % 2u]", "[4,1]"),
        ("-(1.5 * 2.0 / 4.0 - 1.0 + 0.5)", "-0.25"),
        ("'a' + object.s", r#""atext""#),
        ("string(b'a' + b'b')", r#""ab""#),
        ("object.list + [4] + []", "[1,2,3,4]"),
        (
            "[1 < 1.5, 2u >= 2, 'a' <= 'b', true > false, b'a' > b'b', !!true, !true]",
            "[true,true,true,true,false,true,false]",
        ),
        ("[object.two == 2, object.n == 'x', object.nothing == null, object.n != 3u]", "[true,false,true,false]"),
        (
            "[object.map == {'b': 2.0, 'a': 1.0}, object.list == [1, 2], object.map == {'a': 1, 'c': 2}]",
            "[true,false,false]",
        ),
        ("object.absent in []", "false"),
        ("[object.two in object.list, 'a' in object.map, 'z' in ['a', 'b']]", "[true,true,false]"),
        ("[size('héé'), object.list.size(), size(object.map)]", "[3,3,2]"),
        ("object.yes ? 1 : object.missing ? 2 : 3", "1"),
        ("object.n / 0", "error: division by zero"),
        ("object.n % 0", "error: modulus by zero"),
        ("9223372036854775807 + 1", "error: integer overflow"),
        ("-9223372036854775808 / -1", "error: integer overflow"),
        ("1u - 2u", "error: unsigned integer overflow"),
        ("0.0 / 0.0 < 1.0", "error: NaN values cannot be ordered"),
    ]);
}

#[test]
fn wrong_operands() {
    check(&[
        ("object.two + 1", "error: no such overload"),
        ("object.s - 1", "error: no such overload"),
        ("object.nothing + 1", "error: no such overload: _+_"),
        ("object.nothing < 1", "error: no such overload: _<_"),
        ("object.two % 2", "error: no such overload: _%_"),
        ("size(object.half)", "error: no such overload: size"),
        ("object.half.matches('a')", "error: no such overload: matches"),
        ("object.s.matches(object.half)", "error: no such overload"),
        ("object.half.startsWith('a')", "error: no such overload"),
        ("1 in object.s", "error: no such overload"),
        ("!object.s", "error: no such overload"),
        ("object.s && true", "error: no such overload"),
        ("object.s ? 1 : 2", "error: no such overload"),
        ("string(object.list)", "error: no such overload: string(list)"),
        ("string(object.nothing)", "error: no such overload: string(null_type)"),
        ("object.half.lowerAscii()", "error: no such overload: lowerAscii(double)"),
    ]);
}

#[test]
fn selection() {
    check(&[
        ("object.missing", "error: no such key: missing"),
        ("object.nothing.a", "error: no such key: a"),
        ("object.s.a", "error: no such key: a"),
        ("object.map[1]", "error: no such key: 1"),
        (
            "[has(object.s), has(object.nothing), has(object.missing), has(object.nothing.a), has(object.s.a)]",
            "[true,true,false,false,false]",
        ),
        ("has(object.a.b)", "error: no such key: a"),
        ("has(object.?a.b)", "false"),
        ("object.list[object.two]", "3"),
        ("object.list[3]", "error: index out of bounds: 3"),
        ("object.list[-1]", "error: index out of bounds: -1"),
        ("object.list.a", "error: unsupported index type 'string' in list"),
    ]);
}

#[test]
fn a_chain_of_selections_gives_what_its_steps_give_as_indexes() {
    let steps = ["map", "a", "nothing", "missing"]
        .into_iter()
        .flat_map(|key| [(format!(".{key}"), format!("['{key}']")), (format!(".?{key}"), format!("[?'{key}']"))]);
    let mut chains = vec![("object".to_owned(), "object".to_owned())];
    for _ in 0..3 {
        let longer = |chain: &(String, String)| {
            steps.clone().map(|step| (chain.0.clone() + &step.0, chain.1.clone() + &step.1)).collect::<Vec<_>>()
        };
        chains = chains.iter().flat_map(longer).collect();
        for ((fields, indexes), dialect) in
            chains.iter().flat_map(|it| [(it, Dialect::Validating), (it, Dialect::Native)])
        {
            for ending in ["", ".orValue(9)", ".or(optional.of(9))"] {
                let [ours, expected] = [fields, indexes]
                    .map(|chain| outcome(Env::new(dialect), &no_answers(), Expect::Any, &format!("{chain}{ending}")));
                assert_eq!(ours, expected, "{fields}{ending}");
            }
        }
    }
}

#[test]
fn optionals() {
    check(&[
        (
            "[object.?a.b.c.hasValue(), object.?map.a.hasValue(), object.list[?5].hasValue(), object.?list[5].hasValue()]",
            "[false,true,false,false]",
        ),
        ("[object.?nothing.orValue(1), object.?missing.orValue(1), object.n.orValue(1)]", "[null,1,3]"),
        ("object.?n.orValue(object.missing)", "error: no such key: missing"),
        ("object.?missing.or(object.?n).or(object.missing).value()", "3"),
        ("object.?missing.value()", "error: optional.none() dereference"),
        ("[?object.?missing, ?object.?n]", "[3]"),
        ("{?'a': object.?missing, ?'b': object.map[?'b']}", r#"{"b":2}"#),
        ("optional.of(2).optMap(x, x * 2).optFlatMap(x, optional.ofNonZeroValue(x)).value()", "4"),
        ("object.?missing.optMap(x, x.y) == optional.none()", "true"),
        ("object.?n == optional.of(3)", "true"),
        ("optional.unwrap([optional.ofNonZeroValue(''), ['a', 'b'].first(), ['a', 'b'].last()])", r#"["a","b"]"#),
        ("[object.?missing, object.?n].unwrapOpt()", "[3]"),
    ]);
}

#[test]
fn errors_yield_to_a_deciding_operand() {
    check(&[
        ("object.a || true", "true"),
        ("object.a && object.s && false", "false"),
        ("object.a || object.b || false", "error: no such key: a"),
        ("object.items.exists(i, i.size == 1) && !object.items.reverse().all(i, i.size == 2)", "true"),
        ("object.items.all(i, i.size == 1)", "error: no such key: size"),
        ("object.items.exists_one(i, i.size == 1)", "error: no such key: size"),
    ]);
}

#[test]
fn comprehensions() {
    check(&[
        ("[object.list.exists_one(x, x > 2), object.list.exists_one(x, x > 1), [].all(x, false)]", "[true,false,true]"),
        ("[1, 2, 3].map(x, x > 1, x * 2).filter(x, x < 6)", "[4]"),
        ("object.map.map(k, k).sort()", r#"["a","b"]"#),
        ("[1, 2].map(x, [10].map(y, [100].map(x, x + y)[0] + x))", "[[111],[112]]"),
        ("object.words.map(image, image.upperAscii())", r#"["B","A"]"#),
        (
            "[object.map.all(k, v, v > 0), [5].exists(i, v, i == 0 && v == 5), object.map.existsOne(k, v, k == 'a')]",
            "[true,true,true]",
        ),
        ("[5, 6].transformList(i, v, i > 0, i + v)", "[7]"),
        ("{'a': 1, 'b': 2}.transformMap(k, v, v > 1, v * 2)", r#"{"b":4}"#),
        ("['a', 'b'].transformMapEntry(i, v, {v: i})", r#"{"a":0,"b":1}"#),
        ("['a', 'a'].transformMapEntry(i, v, {v: i})", "error: insert failed: key a already exists"),
        ("object.items.sortBy(i, i.name).map(i, i.name)", r#"["a","b"]"#),
        ("cel.bind(x, 2, cel.bind(unused, object.missing, [1].map(y, x + y)))", "[3]"),
        ("proto.hasExt(object, a.b)", "false"),
        ("object.nothing.all(x, true)", "error: got 'types.Null', expected iterable type"),
        ("object.s.map(x, x)", "error: got 'types.String', expected iterable type"),
    ]);
}

#[test]
fn conversions() {
    check(&[
        ("[int('-12'), int(2.9), int(3u), int(timestamp('1970-01-01T00:01:00Z'))]", "[-12,2,3,60]"),
        ("[uint('1'), uint(1.5), uint(1)]", "[1,1,1]"),
        ("[double('1e2'), double(1), double(1u)]", "[100,1,1]"),
        (
            "[string(2.0), string(100000.0), string(1e6), string(0.00001), string(1u), string(true)]",
            r#"["2","100000","1e+06","1e-05","1","true"]"#,
        ),
        ("[bool('True'), bool('0'), bytes('a') == b'a']", "[true,false,true]"),
        ("int('1.5')", "error: type conversion error from 'string' to 'int'"),
        ("double('x')", "error: type conversion error from 'string' to 'double'"),
        ("bool('yes')", "error: type conversion error from 'string' to 'bool'"),
        ("int(1e19)", "error: integer overflow"),
        ("uint(-1)", "error: unsigned integer overflow"),
        (r"string(b'\xff')", "error: invalid UTF-8 in bytes, cannot convert to string"),
    ]);
}

#[test]
fn type_errors() {
    check(&[
        ("x", "refused: undeclared reference to 'x' (in container '')"),
        ("'a'.reverse()", "refused: found no matching overload for 'reverse' applied to 'string.()'"),
        ("object.frob()", "refused: undeclared reference to 'frob' (in container '')"),
        ("request.uid", "refused: undefined field 'uid'"),
        ("namespaceObject.metadata.uid", "refused: undefined field 'uid'"),
        ("request.name.x", "refused: type 'string' does not support field selection"),
        ("1 == 1.0", "refused: found no matching overload for '_==_' applied to '(int, double)'"),
        ("'a' == null", "refused: found no matching overload for '_==_' applied to '(string, null)'"),
        ("{'a': 1} != null", "refused: found no matching overload for '_!=_' applied to '(map(string, int), null)'"),
        ("true ? 1 : 'a'", "refused: found no matching overload for '_?_:_' applied to '(bool, int, string)'"),
        ("1 && true", "refused: expected type 'bool' but found 'int'"),
        ("[1].all(x, x)", "refused: expected type 'bool' but found 'int'"),
        (
            "'a'.all(x, true)",
            "refused: expression of type 'string' cannot be range of a comprehension (must be list, map, or dynamic)",
        ),
        ("[1].all(1, true)", "refused: argument must be a simple name"),
        ("has(object)", "refused: invalid argument to has() macro"),
        ("['a', object.s]", "refused: expected type 'string' but found 'dyn'"),
        ("dyn({'a': 1, 'b': 'c'})", "refused: expected type 'int' but found 'string'"),
        ("{'a': dyn('b'), 'c': object.n}", r#"{"a":"b","c":3}"#),
        ("[[], ['a']]", r#"[[],["a"]]"#),
        ("duration('1d')", "refused: invalid duration argument"),
        ("timestamp('today')", "refused: invalid timestamp argument"),
        ("'a'.matches('(')", "refused: invalid matches argument"),
    ]);
}
