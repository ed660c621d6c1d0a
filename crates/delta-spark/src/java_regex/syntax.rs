//! Translates a pattern from Java's syntax to that of the crates `regex` and `fancy-regex`.
//!
//! The two syntaxes look alike but differ in meaning. In Java, `\d`, `\w`, `\s`, `\p{Alpha}` and
//! `(?i)` cover only ASCII, `.` stops at five kinds of line terminator, and `\<`, `--` and `~~` are
//! literal characters. So the translation escapes every literal, and applies flags to each item
//! instead of passing them on.

pub(super) const LINE_ENDS: [char; 5] = ['\n', '\r', '\u{85}', '\u{2028}', '\u{2029}'];

const TERMINATORS: &str = r"\n\r\x{85}\x{2028}\x{2029}";
const NOT_IN_CRLF: &str = r"(?!(?<=\r)\n)";
const VERTICAL_SPACE: &str = r"\n-\r\x{85}\x{2028}\x{2029}";
const HORIZONTAL_SPACE: &str =
    r"\t\x20\xA0\x{1680}\x{180e}\x{2000}-\x{200a}\x{202f}\x{205f}\x{3000}";
const POSIX_CLASSES: [&str; 13] = [
    "Alnum", "Alpha", "ASCII", "Blank", "Cntrl", "Digit", "Graph", "Lower", "Print", "Punct",
    "Space", "Upper", "XDigit",
];
const MAX_CLASS_DEPTH: usize = 32;

/// A result whose error describes what is wrong with the pattern.
type Result<T> = std::result::Result<T, String>;

#[derive(Clone, Copy, Default)]
struct Flags {
    ignore_case: bool,
    unicode_case: bool,
    unicode_classes: bool,
    multiline: bool,
    dot_all: bool,
    comments: bool,
    unix_lines: bool,
}

/// A single character, or a character class in the syntax of the `regex` crate.
enum Atom {
    Character(char),
    Class(String),
}

/// A translated pattern. Its groups have no names, since `fancy-regex` would then allow no
/// backreference by number.
#[derive(Default)]
pub(super) struct Translation {
    pub(super) pattern: String,
    /// The name of each capture group, from the first on.
    pub(super) groups: Vec<Option<String>>,
    /// Whether it has a construct that only `fancy-regex` runs.
    pub(super) needs_backtracking: bool,
    pub(super) has_backreference: bool,
    /// If a backreference ignores case, whether it does so beyond ASCII.
    pub(super) folds_unicode: Option<bool>,
    /// Whether it has `\G`, the end of the previous match.
    pub(super) has_continuation: bool,
    /// Whether it has `$` or `\Z`, which also match before a final line terminator.
    pub(super) has_end_anchor: bool,
    /// Whether it has `^` or `$` under the flag `m`.
    pub(super) has_line_anchor: bool,
}

/// How anchors that depend on line terminators are translated.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Anchors {
    /// To those of the `regex` crate, which agree with Java's on most texts.
    Simple,
    /// To look-around, which agrees with Java's on all texts.
    Exact,
}

struct Translator<'a> {
    rest: &'a str,
    out: Translation,
    flags: Flags,
    /// For each open group, the flags to restore when it closes.
    outer: Vec<Flags>,
    anchors: Anchors,
}

/// Translates a Java pattern.
pub(super) fn translate(pattern: &str, anchors: Anchors) -> Result<Translation> {
    let pattern = without_quotes(pattern);
    let mut translator = Translator {
        rest: &pattern,
        out: Translation::default(),
        flags: Flags::default(),
        outer: Vec::new(),
        anchors,
    };
    while let Some(first) = translator.next_token() {
        translator.item(first)?;
    }
    Ok(translator.out)
}

/// Replaces each quoted section, `\Q..\E`, with its characters escaped one by one.
fn without_quotes(pattern: &str) -> String {
    let mut plain = String::new();
    let mut rest = pattern.chars();
    while let Some(first) = rest.next() {
        if let ('\\', Some(quoted)) = (first, rest.as_str().strip_prefix('Q')) {
            let (text, after) = quoted.split_once(r"\E").unwrap_or((quoted, ""));
            plain.extend(text.chars().map(escaped));
            rest = after.chars();
            continue;
        }
        plain.push(first);
        if first == '\\' {
            plain.extend(rest.next());
        }
    }
    plain
}

fn escaped(character: char) -> String {
    format!(r"\x{{{:x}}}", u32::from(character))
}

fn unsupported<T>(what: &str) -> Result<T> {
    Err(format!("{what} are not supported"))
}

impl<'a> Translator<'a> {
    fn next_character(&mut self) -> Option<char> {
        let first = self.rest.chars().next()?;
        self.rest = &self.rest[first.len_utf8()..];
        Some(first)
    }

    /// Consumes the next character, skipping white space and comments if the flag `x` is set.
    fn next_token(&mut self) -> Option<char> {
        loop {
            match self.next_character()? {
                '#' if self.flags.comments => {
                    self.rest = self.until('\n').map_or("", |_| self.rest)
                }
                '\t'..='\r' | ' ' if self.flags.comments => {}
                other => return Some(other),
            }
        }
    }

    fn eat(&mut self, start: &str) -> bool {
        self.rest.strip_prefix(start).map(|rest| self.rest = rest).is_some()
    }

    fn until(&mut self, end: char) -> Result<&'a str> {
        let (inside, rest) = self.rest.split_once(end).ok_or(format!("a `{end}` is missing"))?;
        self.rest = rest;
        Ok(inside)
    }

    fn item(&mut self, first: char) -> Result<()> {
        let Flags { multiline, dot_all, unix_lines, .. } = self.flags;
        let translated = match first {
            '(' => self.open_group()?,
            ')' => {
                self.flags = self.outer.pop().ok_or("a `)` closes no group")?;
                ")".to_owned()
            }
            '|' => "|".to_owned(),
            '*' | '+' | '?' => self.quantifier(first.to_string())?,
            '{' => {
                let counts = self.until('}')?;
                let (min, max) = counts.split_once(',').unwrap_or((counts, ""));
                if min.is_empty() || !min.chars().chain(max.chars()).all(|c| c.is_ascii_digit()) {
                    return Err(format!("`{{{counts}}}` is no number of repetitions"));
                }
                self.quantifier(format!("{{{counts}}}"))?
            }
            '.' if dot_all => "(?s:.)".to_owned(),
            '.' if unix_lines => ".".to_owned(),
            '.' => format!("[^{TERMINATORS}]"),
            '^' if multiline => self.start_of_line(),
            '^' => r"\A".to_owned(),
            '$' => self.end(multiline),
            '\\' if self.eat("Z") => self.end(false),
            '\\' if self.eat("k<") => {
                let name = self.until('>')?;
                let index = self.out.groups.iter().position(|own| own.as_deref() == Some(name));
                self.backreference(index.ok_or(format!("it has no group {name}"))? + 1)?
            }
            '\\' if let Some(number) = self.group_number() => self.backreference(number)?,
            '\\' if self.eat("G") => {
                self.out.needs_backtracking = true;
                self.out.has_continuation = true;
                // `fancy-regex` gives up at a bare one that fails, even inside of a look-behind.
                r"(?!(?!\G))".to_owned()
            }
            '\\' if self.eat("R") => format!(r"(?:\r\n|[{VERTICAL_SPACE}])"),
            '\\' if self.rest.starts_with(['A', 'z', 'b', 'B']) => {
                ['\\'].into_iter().chain(self.next_character()).collect()
            }
            other => {
                let class = match self.atom(other, 0)? {
                    Atom::Character(literal) => format!("[{}]", self.range(literal, literal)),
                    Atom::Class(class) => class,
                };
                let ignores_any_case = self.flags.ignore_case && self.flags.unicode_case;
                if ignores_any_case { format!("(?i:{class})") } else { class }
            }
        };
        self.out.pattern.push_str(&translated);
        Ok(())
    }

    fn start_of_line(&mut self) -> String {
        self.out.has_line_anchor = true;
        match (self.anchors, self.flags.unix_lines) {
            (Anchors::Simple, true) => "(?m:^)".to_owned(),
            (Anchors::Simple, false) => "(?mR:^)".to_owned(),
            (Anchors::Exact, true) => r"(?:(?<![^\n])(?!\z))".to_owned(),
            (Anchors::Exact, false) => format!(r"(?:(?<![^{TERMINATORS}]){NOT_IN_CRLF}(?!\z))"),
        }
    }

    /// Translates `$`, which matches at the end of each line or only at that of the last.
    fn end(&mut self, of_each_line: bool) -> String {
        self.out.has_end_anchor = true;
        self.out.has_line_anchor |= of_each_line;
        match (self.anchors, of_each_line, self.flags.unix_lines) {
            (Anchors::Simple, false, _) => r"\z".to_owned(),
            (Anchors::Simple, true, false) => "(?mR:$)".to_owned(),
            (_, true, true) => "(?m:$)".to_owned(),
            (Anchors::Exact, false, true) => r"(?:\z|(?=\n\z))".to_owned(),
            (Anchors::Exact, true, false) => format!(r"(?:\z|{NOT_IN_CRLF}(?=[{TERMINATORS}]))"),
            (Anchors::Exact, false, false) => {
                format!(r"(?:\z|{NOT_IN_CRLF}(?=(?:\r\n|[{TERMINATORS}])\z))")
            }
        }
    }

    /// Consumes the number of a backreference: one digit, and more while there is such a group.
    fn group_number(&mut self) -> Option<usize> {
        let digit = |rest: &str| Some(rest.chars().next()?.to_digit(10)? as usize);
        let mut number = digit(self.rest).filter(|first| *first > 0)?;
        self.next_character();
        while let Some(longer) = digit(self.rest).map(|next| number * 10 + next)
            && longer <= self.out.groups.len()
        {
            number = longer;
            self.next_character();
        }
        Some(number)
    }

    fn backreference(&mut self, number: usize) -> Result<String> {
        self.out.needs_backtracking = true;
        self.out.has_backreference = true;
        let Flags { ignore_case, unicode_case, .. } = self.flags;
        if !ignore_case {
            return Ok(format!(r"\{number}"));
        }
        if self.out.folds_unicode.replace(unicode_case) == Some(!unicode_case) {
            return unsupported("backreferences under both (?i) and (?iu)");
        }
        Ok(format!(r"(?i:\{number})"))
    }

    fn quantifier(&mut self, mut quantifier: String) -> Result<String> {
        if self.eat("+") {
            self.out.needs_backtracking = true;
            quantifier.push('+');
        } else if self.eat("?") {
            quantifier.push('?');
        }
        if self.rest.starts_with(['*', '+', '?']) {
            return Err("a quantifier follows another".to_owned());
        }
        Ok(quantifier)
    }

    fn open_capture(&mut self, name: Option<String>) -> String {
        self.out.groups.push(name);
        "(".to_owned()
    }

    fn open_group(&mut self) -> Result<String> {
        self.outer.push(self.flags);
        if !self.eat("?") {
            return Ok(self.open_capture(None));
        }
        if let Some(kind) = ["=", "!", "<=", "<!", ">"].into_iter().find(|kind| self.eat(kind)) {
            self.out.needs_backtracking = true;
            return Ok(format!("(?{kind}"));
        }
        if self.eat("<") || self.eat("P<") {
            let name = Some(self.until('>')?.to_owned());
            if self.out.groups.contains(&name) {
                return Err("two groups have the same name".to_owned());
            }
            return Ok(self.open_capture(name));
        }
        let mut is_on = true;
        loop {
            match self.next_character().ok_or("a `)` is missing")? {
                ':' => return Ok("(?:".to_owned()),
                ')' => {
                    self.outer.pop();
                    return Ok(String::new());
                }
                '-' => is_on = false,
                'i' => self.flags.ignore_case = is_on,
                'u' => self.flags.unicode_case = is_on,
                'U' => (self.flags.unicode_classes, self.flags.unicode_case) = (is_on, is_on),
                'm' => self.flags.multiline = is_on,
                's' => self.flags.dot_all = is_on,
                'x' => self.flags.comments = is_on,
                'd' => self.flags.unix_lines = is_on,
                other => return Err(format!("`{other}` is not a flag")),
            }
        }
    }

    /// Parses a character, an escape or a class that starts with `first`. `depth` is the number of
    /// enclosing character classes.
    fn atom(&mut self, first: char, depth: usize) -> Result<Atom> {
        match first {
            '\\' => self.escape(),
            '[' if depth == MAX_CLASS_DEPTH => Err("its classes are nested too deeply".to_owned()),
            '[' => self.class(depth + 1).map(Atom::Class),
            other => Ok(Atom::Character(other)),
        }
    }

    /// Returns the range `low-high` for use in a character class. If case is ignored, adds both
    /// cases of the ASCII letters in the range.
    fn range(&self, low: char, high: char) -> String {
        let letters = ('A'..='Z').chain('a'..='z');
        let letters =
            letters.filter(|letter| self.flags.ignore_case && (low..=high).contains(letter));
        let other_case =
            letters.flat_map(|letter| [letter.to_ascii_lowercase(), letter.to_ascii_uppercase()]);
        format!("{}-{}{}", escaped(low), escaped(high), other_case.collect::<String>())
    }

    fn class(&mut self, depth: usize) -> Result<String> {
        // Reject `[[:alpha:]]`. Java would match the letters of the name, which is never intended.
        let name = self.rest.strip_prefix(':').and_then(|rest| Some(rest.split_once(":]")?.0));
        let is_named = |class: &&&str| name.is_some_and(|name| class.eq_ignore_ascii_case(name));
        if let Some(class) = POSIX_CLASSES.iter().find(is_named).filter(|_| depth > 1) {
            return Err(format!(r"write \p{{{class}}} for [:{}:]", class.to_lowercase()));
        }
        let mut class = String::from(if self.eat("^") { "[^" } else { "[" });
        let start = class.len();
        loop {
            let first = self.next_token().ok_or("a `]` is missing")?;
            if first == ']' && class.len() > start {
                return Ok(class + "]");
            }
            if first == '&' && self.eat("&") {
                class.push_str("&&");
                continue;
            }
            let member = match self.atom(first, depth)? {
                Atom::Class(inner) => inner,
                Atom::Character(low) => {
                    let high = self.range_end(depth)?.unwrap_or(low);
                    self.range(low, high)
                }
            };
            class.push_str(&member);
        }
    }

    fn range_end(&mut self, depth: usize) -> Result<Option<char>> {
        if self.rest.starts_with("-]") || self.rest.starts_with("-[") || !self.eat("-") {
            return Ok(None);
        }
        let first = self.next_token().ok_or("a `]` is missing")?;
        match self.atom(first, depth)? {
            Atom::Character(high) => Ok(Some(high)),
            Atom::Class(_) => Err("a range ends in a class".to_owned()),
        }
    }

    fn escape(&mut self) -> Result<Atom> {
        let letter = self.next_character().ok_or("it ends in a backslash")?;
        let members = match letter.to_ascii_lowercase() {
            class @ ('d' | 's' | 'w') if self.flags.unicode_classes => format!(r"\{class}"),
            'd' => "0-9".to_owned(),
            's' => r"\t-\r\x20".to_owned(),
            'w' => "0-9A-Za-z_".to_owned(),
            'h' => HORIZONTAL_SPACE.to_owned(),
            'v' => VERTICAL_SPACE.to_owned(),
            'p' => self.property()?,
            _ => return self.escaped_character(letter).map(Atom::Character),
        };
        let negation = if letter.is_ascii_uppercase() { "^" } else { "" };
        Ok(Atom::Class(format!("[{negation}{members}]")))
    }

    fn property(&mut self) -> Result<String> {
        let name = if self.eat("{") {
            self.until('}')?.to_owned()
        } else {
            self.next_character().into_iter().collect()
        };
        let name = match name.as_str() {
            "Lower" | "Upper" if self.flags.ignore_case => "Alpha",
            "Ll" | "Lu" | "Lt" if self.flags.ignore_case => "LC",
            other => other,
        };
        Ok(if POSIX_CLASSES.contains(&name) && !self.flags.unicode_classes {
            format!("[:{}:]", name.to_lowercase())
        } else {
            format!(r"\p{{{name}}}")
        })
    }

    fn escaped_character(&mut self, letter: char) -> Result<char> {
        let code = match letter {
            't' => Some(0x09),
            'n' => Some(0x0a),
            'f' => Some(0x0c),
            'r' => Some(0x0d),
            'a' => Some(0x07),
            'e' => Some(0x1b),
            'c' => self.next_character().map(|control| u32::from(control) ^ 0x40),
            '0' => {
                let digits = if self.rest.starts_with(['0', '1', '2', '3']) { 3 } else { 2 };
                (1..=digits).rev().find_map(|digits| self.number(digits, 8))
            }
            'x' if self.eat("{") => u32::from_str_radix(self.until('}')?, 16).ok(),
            'x' => self.number(2, 16),
            'u' => match self.number(4, 16) {
                Some(high @ 0xd800..0xdc00) if self.eat(r"\u") => {
                    self.number(4, 16).map(|low| 0x10000 + ((high & 0x3ff) << 10 | low & 0x3ff))
                }
                other => other,
            },
            'X' | 'N' => return unsupported(r"the escapes \X and \N"),
            other => (!other.is_ascii_alphanumeric()).then_some(other.into()),
        };
        code.and_then(char::from_u32).ok_or(format!(r"the escape \{letter} cannot be read"))
    }

    fn number(&mut self, digits: usize, radix: u32) -> Option<u32> {
        let (number, rest) = self.rest.split_at_checked(digits)?;
        let number =
            u32::from_str_radix(number, radix).ok().filter(|_| !number.starts_with('+'))?;
        self.rest = rest;
        Some(number)
    }
}
