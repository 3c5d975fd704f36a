//! The functions that need nothing from outside.

use super::check;

#[test]
fn strings() {
    check(&[
        ("['abc'.contains('b'), 'abc'.startsWith('b'), 'abc'.endsWith('bc')]", "[true,false,true]"),
        (
            "['héllo'.charAt(1), 'ab'.charAt(2), 'héllo'.substring(2), 'héllo'.substring(1, 3)]",
            r#"["é","","llo","él"]"#,
        ),
        ("'ab'.charAt(3)", "error: index out of range: 3"),
        ("'ab'.substring(2, 1)", "error: invalid substring range. start: 2, end: 1"),
        (
            "['éaba'.indexOf('a'), 'éaba'.indexOf('a', 2), 'éaba'.indexOf('z'), 'ab'.indexOf('a', 9), 'ab'.indexOf('', 9)]",
            "[1,3,-1,-1,2]",
        ),
        (
            "['éaba'.lastIndexOf('a'), 'éaba'.lastIndexOf('a', 2), 'ab'.lastIndexOf(''), 'ab'.lastIndexOf('a', 9)]",
            "[3,1,2,-1]",
        ),
        ("'ab'.indexOf('a', -1)", "error: index out of range: -1"),
        ("[object.s.indexOf('x'), object.words.indexOf('a')]", "[2,1]"),
        (r"['ÉA'.lowerAscii(), 'éa'.upperAscii(), ' a\n'.trim()]", r#"["Éa","éA","a"]"#),
        ("['aaa'.replace('a', 'b'), 'aaa'.replace('a', 'b', 2), 'ab'.replace('', '-')]", r#"["bbb","bba","-a-b-"]"#),
        (
            "['a,b,c'.split(','), 'a,b,c'.split(',', 2), 'a,b'.split(',', 0), ''.split(',')]",
            r#"[["a","b","c"],["a","b,c"],[],[""]]"#,
        ),
        ("['aé'.split(''), 'abc'.split('', 2)]", r#"[["a","é"],["a","bc"]]"#),
        ("[object.words.join(), object.words.join(', ')]", r#"["ba","b, a"]"#),
        ("object.mixed.join()", "error: join: invalid input: 1"),
        ("object.list.join()", "error: no such overload: join(list)"),
        (r#"strings.quote('a"\n')"#, r#""\"a\\\"\\n\"""#),
    ]);
}

#[test]
fn formatting() {
    check(&[
        ("'%s %d %b %o %x %X 100%%'.format(['a', -1, 5, 8, 255, 'j'])", r#""a -1 101 10 ff 6A 100%""#),
        ("'%f %.1f %.0f'.format([1234.5, -1234567.26, 0.5])", r#""1,234.500000 -1,234,567.3 0""#),
        (r"'%e'.format([1052.032911275]) == '1.052033×10⁰³'", "true"),
        (
            "'%s %s'.format([['a', 1, 2.5, null], {'b': 1, 'a': 'x'}])",
            r#""[\"a\", 1, 2.500000, null] {\"a\":\"x\", \"b\":1}""#,
        ),
        (
            "'%s %s %s %s'.format([2.5, null, duration('1m'), [duration('1m')]])",
            r#""2.5 null 60s [duration(\"60s\")]""#,
        ),
        (
            "'%d'.format([object.two])",
            "error: error during formatting: decimal clause can only be used on integers, was given double",
        ),
        ("'%s'.format(object.list.slice(0, 0))", "error: index 0 out of range"),
        ("'%s %s'.format([1])", "refused: index 1 out of range"),
        ("'%s'.format([1, 2])", "refused: too many arguments supplied to string.format (expected 1, got 2)"),
        ("'%v'.format([1])", r#"refused: could not parse formatting clause: unrecognized formatting clause "v""#),
    ]);
}

#[test]
fn lists_and_sets() {
    check(&[
        (
            "[[1, 2, 3].slice(1, 2), [[1], [2, 3]].flatten(), [2, 1, 2].distinct(), [1, 2].reverse(), lists.range(2)]",
            "[[2],[1,2,3],[2,1],[2,1],[0,1]]",
        ),
        ("[[[1]], [[2]]].flatten(2)", "[1,2]"),
        ("[1, 2].slice(1, 5)", "error: cannot slice(1, 5), list is length 2"),
        ("[1, 2].slice(2, 1)", "error: cannot slice(2, 1), start index must be less than or equal to end index"),
        ("lists.range(1000001)", "error: lists.range: size 1000001 exceeds maximum allowed (1000000)"),
        ("object.mixed.sort()", "error: list elements must have the same type"),
        ("[object.list.isSorted(), object.words.isSorted()]", "[true,false]"),
        (
            "[object.list.sum(), object.list.min(), object.words.max(), dyn([0.5, 1.0].sum()), dyn([].sum())]",
            r#"[6,1,"b",1.5,0]"#,
        ),
        ("object.list.slice(0, 0).min()", "error: min called on empty list"),
        ("[[1, 2, 1].indexOf(1), [1, 2, 1].lastIndexOf(1), [1].indexOf(2)]", "[0,2,-1]"),
        ("[sets.contains([1, 2], [2]), sets.contains([2], [1, 2]), sets.intersects([1], [2])]", "[true,false,false]"),
        (
            "[sets.equivalent([1, 1, 2], [2, 1]), sets.equivalent([1], [1, 2]), sets.intersects(object.list, [2.0])]",
            "[true,false,true]",
        ),
    ]);
}

#[test]
fn patterns() {
    check(&[
        ("[object.s.matches('^t.x'), matches('a', 'b'), object.s.matches(object.re)]", "[true,false,true]"),
        ("'a'.matches(dyn('('))", "error: error parsing regexp: missing closing ): `(`"),
        ("['a12b3'.find('[0-9]+'), 'a'.find('b')]", r#"["12",""]"#),
        ("['a12b3'.findAll('[0-9]+'), 'a12b3'.findAll('[0-9]', 2)]", r#"[["12","3"],["1","2"]]"#),
        (r"[regex.replace('a-b', '(.)-(.)', r'\2$1\\\0'), regex.replace('aaa', 'a', 'b', 1)]", r#"["b$1\\a-b","baa"]"#),
        (
            r"regex.replace('a', 'a', r'\1')",
            "error: replacement string references group 1 but regex has only 0 group(s)",
        ),
        (
            "[?regex.extract('a1', '[a-z]([0-9])'), ?regex.extract('a', 'a(b*)'), ?regex.extract('ab', 'b')]",
            r#"["1","b"]"#,
        ),
        ("regex.extractAll('a1 b2', '[a-z]([0-9])')", r#"["1","2"]"#),
        ("regex.extract('a', '(a)(b)')", "error: regular expression has more than one capturing group…"),
    ]);
}

#[test]
fn math() {
    check(&[
        ("[dyn(math.greatest(1, 2.5, 2u)), dyn(math.least([3, 1])), dyn(math.least(4))]", "[2.5,1,4]"),
        ("math.least(object.list.slice(0, 0))", "error: math.@min(list) argument must not be empty"),
        ("[math.ceil(1.2), math.floor(-1.2), math.round(-2.5), math.trunc(1.9), math.sqrt(9)]", "[2,-2,-3,1,3]"),
        ("[math.round(1.256, 2), math.round(1250.0, -2)]", "[1.26,1300]"),
        ("[math.isNaN(0.0 / 0.0), math.isInf(1.0 / 0.0), math.isFinite(1.0)]", "[true,true,true]"),
        (
            "[math.abs(-2), math.sign(-2), math.bitAnd(6, 3), math.bitOr(6, 3), math.bitXor(6, 3), math.bitNot(0)]",
            "[2,-1,2,7,5,-1]",
        ),
        ("[math.bitShiftLeft(1, 3), math.bitShiftLeft(1, 64), math.bitShiftRight(-1, 60)]", "[8,0,15]"),
        ("math.bitShiftLeft(1, -1)", "error: math.bitShiftLeft() negative offset: -1"),
    ]);
}

#[test]
fn times() {
    check(&[
        ("string(duration('90m') + duration('500ms') - duration('1s'))", r#""5399.5s""#),
        ("string(timestamp('2024-02-28T23:00:00+01:00') + duration('2h'))", r#""2024-02-29T01:00:00+01:00""#),
        ("string(timestamp('9999-12-31T23:59:59Z') - timestamp('9999-12-31T00:00:00Z'))", r#""86399s""#),
        ("timestamp('9999-12-31T23:59:59Z') + duration('1s')", "error: timestamp overflow"),
        (
            "[timestamp(1709202030)].map(t, [t.getFullYear(), t.getMonth(), t.getDate(), t.getDayOfMonth()])",
            "[[2024,1,29,28]]",
        ),
        (
            "[timestamp(1709202030)].map(t, [t.getDayOfYear(), t.getDayOfWeek(), t.getMinutes(), t.getSeconds()])",
            "[[59,4,20,30]]",
        ),
        (
            "[timestamp(1709202030)].map(t, [t.getHours(), t.getHours('Asia/Tokyo'), t.getHours('-01:30')])",
            "[[10,19,8]]",
        ),
        ("timestamp('2024-01-01T00:00:00.25Z').getMilliseconds()", "250"),
        ("timestamp(0).getHours('Mars/Base')", "error: unknown time zone Mars/Base"),
        (
            "[duration('90m')].map(d, [d.getHours(), d.getMinutes(), d.getSeconds(), d.getMilliseconds()])",
            "[[1,90,5400,5400000]]",
        ),
        ("duration(object.s)", "error: type conversion error from 'string' to 'google.protobuf.Duration'"),
        ("timestamp(object.s)", r#"error: invalid RFC 3339 timestamp "text""#),
        (
            "timestamp(dyn('2023-02-30T00:00:00Z'))",
            "error: type conversion error from 'string' to 'google.protobuf.Timestamp'",
        ),
        ("time.toCron(time.truncate(time.now(), duration('1h')))", r#""0 10 29 2 4""#),
    ]);
}

#[test]
fn encodings() {
    check(&[
        (
            "[base64.encode(b'hi'), string(base64.decode('aGk')), string(base64.decode('aGk='))]",
            r#"["aGk=","hi","hi"]"#,
        ),
        ("base64.decode('*')", "error: illegal base64 data at input byte 0"),
        (
            "json.encode({'b': dyn(b'a'), 'a': dyn(['<']), 'c': dyn(9007199254740993)})",
            r#""{\"a\":[\"\\u003c\"],\"b\":\"YQ==\",\"c\":\"9007199254740993\"}""#,
        ),
        ("json.marshal([{'a': null}])", r#""[{\"a\":null}]""#),
        (r#"json.unmarshal('{"a": [1]}').a[0] + 0.5"#, "1.5"),
        ("json.unmarshal('{')", "error: unexpected end of JSON input"),
        ("json.unmarshal('x')", "error: invalid character 'x' looking for beginning of value"),
        (r"yaml.parse('a: yes\n1: [2]')", r#"{"1":[2],"a":true}"#),
        ("yaml.parse('a: [')", "error: error converting YAML to JSON: yaml: …"),
        ("gzip.decompress(gzip.compress('text'))", r#""text""#),
        ("gzip.decompress(b'this is not gzip')", "error: gzip: invalid gzip header"),
        ("x509.decode('text')", "error: failed to decode PEM block"),
        (
            "[md5('a'), hash.sha1('a')]",
            r#"["0cc175b9c0f1b6a831c399e269772661","86f7e437faa5a7fce15d1ddcb9eaeaea377667b8"]"#,
        ),
        ("sha256('a')", r#""ca978112ca1bbdcafac231b39a23dc4da786eff8147c4e72b9807785afee48bb""#),
    ]);
}

#[test]
fn quantities() {
    check(&[
        ("[isQuantity('1Gi'), isQuantity('1GB'), quantity('1') == quantity('1000m')]", "[true,false,true]"),
        ("[quantity('1Gi').isGreaterThan(quantity('1G')), quantity('1').isLessThan(quantity('1'))]", "[true,false]"),
        (
            "[quantity('1').compareTo(quantity('2')), sign(quantity('-1')), quantity('1k').add(1).sub(quantity('2')).asInteger()]",
            "[-1,-1,999]",
        ),
        ("[quantity('1e3').isInteger(), quantity('1000m').isInteger()]", "[true,false]"),
        ("quantity('500m').asApproximateFloat()", "0.5"),
        ("quantity('1.5').asInteger()", "error: cannot convert value to integer"),
        ("quantity('x')", "error: quantities must match the regular expression …"),
        (
            "quantity('1') < quantity('2')",
            "refused: found no matching overload for '_<_' applied to '(kubernetes.Quantity, …",
        ),
    ]);
}

#[test]
fn addresses() {
    check(&[
        (
            "['::1', '1.2.3.4', '01.2.3.4', '::ffff:1.2.3.4', 'fe80::1%eth0'].map(s, isIP(s))",
            "[true,true,false,false,false]",
        ),
        (
            "[ip.isCanonical('2001:db8::1'), ip.isCanonical('2001:DB8::1'), ip('::1').family() == 6]",
            "[true,false,true]",
        ),
        (
            "[ip('::').isUnspecified(), ip('127.0.0.2').isLoopback(), ip('224.0.0.1').isLinkLocalMulticast()]",
            "[true,true,true]",
        ),
        (
            "[ip('fe80::1').isLinkLocalUnicast(), ip('10.0.0.1').isGlobalUnicast(), ip('ff02::1').isGlobalUnicast()]",
            "[true,true,false]",
        ),
        (
            "ip('x')",
            r#"error: IP Address "x" parse error during conversion from string: ParseAddr("x"): unable to parse IP"#,
        ),
        ("['10.0.0.1/8', '10.0.0.1', '10.0.0.1/33', '10.0.0.1/08'].map(s, isCIDR(s))", "[true,false,false,false]"),
        (
            "[cidr('10.0.0.1/8')].map(c, [c.containsIP('10.9.9.9'), c.containsIP(ip('::1')), c.containsCIDR('10.0.0.0/7')])",
            "[[true,false,false]]",
        ),
        (
            "[cidr('10.0.0.1/8')].map(c, [string(c.ip()), string(c.masked()), string(c.prefixLength())])",
            r#"[["10.0.0.1","10.0.0.0/8","8"]]"#,
        ),
        ("cidr('x')", "error: network address parse error during conversion from string: …"),
    ]);
}

#[test]
fn urls() {
    check(&[
        (
            "['/a', 'a', 'https://a b', 'https://a:x', 'mailto:a', '/%zz', ''].map(s, isURL(s))",
            "[true,false,false,false,true,false,false]",
        ),
        (
            "[url('HTTPS://u:p@[::1]:80/')].map(u, [u.getScheme(), u.getHost(), u.getHostname(), u.getPort()])",
            r#"[["https","[::1]:80","::1","80"]]"#,
        ),
        (
            "[url('https://A.io/a b/é#c').getEscapedPath(), url('https://A.io/a%2Fb').getEscapedPath()]",
            r#"["/a%20b/%C3%A9","/a%2Fb"]"#,
        ),
        ("url('/?a=1&b&a=x+%41').getQuery()", r#"{"a":["1","x A"],"b":[""]}"#),
        ("url('x')", r#"error: URL parse error during conversion from string: parse "x": invalid URI for request"#),
    ]);
}

#[test]
fn versions() {
    check(&[
        (
            "[isSemver('1.2.3-a+b'), isSemver('v1.2.3'), isSemver('v01.2', true), isSemver('1-a', true)]",
            "[true,false,true,false]",
        ),
        (
            "[semver('v1.02', true)].map(v, [v.major(), v.minor(), v.patch(), v.compareTo(semver('1.2.0-rc.1'))])",
            "[[1,2,0,1]]",
        ),
        (
            "[semver('1.10.0').isGreaterThan(semver('1.9.0')), semver('1.0.0').isLessThan(semver('1.0.0+b'))]",
            "[true,false]",
        ),
        ("semver('1.0.0+a') == semver('1.0.0')", "true"),
        ("semver('1.2')", "error: No Major.Minor.Patch elements found"),
    ]);
}

#[test]
fn named_formats() {
    check(&[
        ("[format.named('uuid').hasValue(), format.named('x').hasValue()]", "[true,false]"),
        (
            "[format.dns1123Label(), format.dns1123LabelPrefix(), format.labelValue()].map(f, f.validate('a-').hasValue())",
            "[true,false,true]",
        ),
        (
            "[format.dns1035Label(), format.dns1035LabelPrefix(), format.dns1123SubdomainPrefix()].map(f, f.validate('1').hasValue())",
            "[true,true,false]",
        ),
        (
            "[format.uri(), format.uuid(), format.byte(), format.date(), format.datetime()].map(f, f.validate('x').value()[0])",
            r#"["parse \"x\": invalid URI for request","does not match the UUID format","invalid base64","invalid date","invalid datetime"]"#,
        ),
        (
            "[?format.date().validate('2024-02-29'), ?format.byte().validate('aGk='), ?format.qualifiedName().validate('a.io/B')]",
            "[]",
        ),
        ("format.dns1123Label().validate('a.b').value()", r#"["must not contain dots"]"#),
        ("format.qualifiedName().validate('/a').value()", r#"["prefix part must be non-empty"]"#),
        ("format.dns1123Subdomain().validate('A').value()", r#"["a lowercase RFC 1123 subdomain must consist of …"#),
    ]);
}

#[test]
fn images() {
    check(&[
        (
            "[image('nginx')].map(i, [i.registry(), i.repository(), i.tag(), i.digest(), i.identifier()])",
            r#"[["index.docker.io","library/nginx","latest","","latest"]]"#,
        ),
        (
            "[parseImageReference('a.io:5000/b/c:1')].map(i, [i.registry(), i.repository(), i.tag()])",
            r#"[["a.io:5000","b/c","1"]]"#,
        ),
        (
            "[image('docker.io/app:1@sha256:' + sha256(''))].map(i, i.containsDigest() && i.tag() == '' && i.identifier() == i.digest())",
            "[true]",
        ),
        (
            "['a', 'App', 'app:', 'app@sha256:1', 'a b.io/app', 'app:V_1'].map(s, isImage(s))",
            "[false,false,false,false,false,true]",
        ),
        ("image('App')", "error: could not parse reference: App"),
    ]);
}

#[test]
fn users_random_and_transform() {
    check(&[
        (
            "[parseServiceAccount('system:serviceaccount:a:b:c'), user.parseServiceAccount('ann')]",
            r#"[{"Name":"b:c","Namespace":"a"},{"Name":"","Namespace":""}]"#,
        ),
        ("parseServiceAccount('a').name", "refused: undefined field 'name'"),
        (
            "[random().matches('^[0-9a-z]{8}$'), random.random('a{3}') == 'aaa', random() == random()]",
            "[true,true,false]",
        ),
        ("listObjToMap(object.items, object.items, 'name', 'size')", r#"{"a":null,"b":1}"#),
        (
            "transform.listObjToMap(object.items, [], 'a', 'b')",
            "error: listObjToMap must take lists of equal length. list1: 2, list2: 0",
        ),
        (
            "listObjToMap(object.items, object.items, 'size', 'name')",
            "error: the passed key name cannot be handled as a string in the key object list",
        ),
    ]);
}
