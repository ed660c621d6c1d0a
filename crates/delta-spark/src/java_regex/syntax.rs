//! Translates a pattern from Java's syntax to that of the `regex` crate.
//!
//! The two syntaxes look alike but differ in meaning. In Java, `\d`, `\w`, `\s`, `\p{Alpha}` and
//! `(?i)` cover only ASCII, `.` stops at five kinds of line terminator, and `\<`, `--` and `~~` are
//! literal characters. So the translation escapes every literal, and applies flags to each item
//! instead of passing them on.

/// The name prefix of the empty marker groups that record where `$` matched.
pub(super) const END_MARK: &str = "__end";
/// The name prefix of the empty marker groups that record where `(?m)^` matched.
pub(super) const START_MARK: &str = "__start";

pub(super) const LINE_ENDS: [char; 5] = ['\n', '\r', '\u{85}', '\u{2028}', '\u{2029}'];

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

struct Translator<'a> {
    rest: &'a str,
    out: String,
    flags: Flags,
    /// For each open group, the flags to restore when it closes.
    outer: Vec<Flags>,
    with_marks: bool,
}

/// Translates a Java pattern. With `with_marks`, adds the marker groups [`END_MARK`] and
/// [`START_MARK`].
pub(super) fn translate(pattern: &str, with_marks: bool) -> Result<String> {
    let pattern = without_quotes(pattern);
    let mut translator = Translator {
        rest: &pattern,
        out: String::new(),
        flags: Flags::default(),
        outer: Vec::new(),
        with_marks,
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
        let lines = if unix_lines { "m" } else { "mR" };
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
                self.quantifier(format!("{{{counts}}}"))?
            }
            '.' if dot_all => "(?s:.)".to_owned(),
            '.' if unix_lines => ".".to_owned(),
            '.' => format!("[^{}]", LINE_ENDS.map(escaped).concat()),
            '^' if multiline => format!("(?{lines}:^{})", self.mark(START_MARK)),
            '^' => r"\A".to_owned(),
            '$' if multiline => format!("(?{lines}:$)"),
            '$' => self.end_of_text()?,
            '\\' if self.eat("Z") => self.end_of_text()?,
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
        self.out.push_str(&translated);
        Ok(())
    }

    fn mark(&self, kind: &str) -> String {
        if self.with_marks { format!("(?P<{kind}{}>)", self.out.len()) } else { String::new() }
    }

    fn end_of_text(&self) -> Result<String> {
        // Reject a line terminator right after `$`. The translation with marker groups makes `$`
        // consume the text's final terminator, so the pattern could not match it again.
        if [r"\n", r"\r", r"\R", "\n", "\r"].iter().any(|end| self.rest.starts_with(end)) {
            return unsupported("line ends after `$`");
        }
        let line_end = if !self.with_marks {
            ""
        } else if self.flags.unix_lines {
            r"\n?"
        } else {
            r"(?:(?mR:$)(?:\r\n|[\r\n])?|[\x{85}\x{2028}\x{2029}])"
        };
        Ok(format!(r"(?:{}{line_end}\z)", self.mark(END_MARK)))
    }

    fn quantifier(&mut self, quantifier: String) -> Result<String> {
        if self.eat("+") {
            return unsupported("possessive quantifiers");
        }
        Ok(if self.eat("?") { quantifier + "?" } else { quantifier })
    }

    fn open_group(&mut self) -> Result<String> {
        self.outer.push(self.flags);
        if !self.eat("?") {
            return Ok("(".to_owned());
        }
        if ["=", "!", "<=", "<!", ">"].iter().any(|start| self.rest.starts_with(start)) {
            return unsupported("look-around and atomic groups");
        }
        if self.eat("<") || self.eat("P<") {
            return Ok(format!("(?P<{}>", self.until('>')?));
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
            '1'..='9' | 'k' => return unsupported("backreferences"),
            other => (!other.is_ascii_alphabetic()).then_some(other.into()),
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
