//! Parses XML to a list of nodes in document order. Namespaces are not resolved, and no entity is
//! expanded but the five that XML predefines, so nothing outside of the text is ever read.

use std::error::Error as StdError;

use delta_error::{Error, ErrorClass, Result};
use quick_xml::Reader;
use quick_xml::escape::unescape;
use quick_xml::events::{BytesStart, Event};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum NodeKind {
    /// The first node, which holds all others.
    Root,
    Element,
    /// It follows its element, before any content.
    Attribute,
    Text,
    Comment,
    Instruction,
    /// An element's end tag, which is the last node inside of it.
    Close,
}

#[derive(Debug)]
pub(super) struct Node {
    pub kind: NodeKind,
    pub name: String,
    pub value: String,
    pub parent: usize,
    /// The index after the last node inside of this one.
    pub end: usize,
}

impl Node {
    /// Returns the name without its namespace's prefix.
    pub(super) fn local_name(&self) -> &str {
        self.name.rsplit_once(':').map_or(&self.name, |(_, local)| local)
    }

    pub(super) fn is_blank(&self) -> bool {
        self.kind == NodeKind::Text && self.value.chars().all(is_space)
    }
}

pub(super) fn is_space(character: char) -> bool {
    matches!(character, ' ' | '\t' | '\n' | '\r')
}

pub(super) fn is_name_start(character: char) -> bool {
    character.is_alphabetic() || character == '_'
}

pub(super) fn is_name_part(character: char) -> bool {
    character.is_ascii_alphanumeric() || "_-.·".contains(character) || character >= '\u{c0}'
}

pub(super) fn is_name(text: &str) -> bool {
    text.starts_with(is_name_start) && text.chars().all(|next| is_name_part(next) || next == ':')
}

/// Returns whether XML 1.0 cannot hold a character.
pub(super) fn is_forbidden(character: char) -> bool {
    character < ' ' && !is_space(character)
}

type Parse<T = ()> = std::result::Result<T, Box<dyn StdError>>;

pub(super) struct Document {
    /// The nodes up to the first fault.
    pub nodes: Vec<Node>,
    /// The innermost element without an end tag so far, or the root.
    open: usize,
    has_element: bool,
    fault: Option<String>,
}

impl Document {
    pub(super) fn parse(text: &str) -> Self {
        let mut document = Self { nodes: Vec::new(), open: 0, has_element: false, fault: None };
        document.push(NodeKind::Root, "", "");
        let text = text.replace("\r\n", "\n").replace('\r', "\n");
        document.fault = document.read(&text).err().map(|fault| fault.to_string());
        document.nodes[0].end = document.nodes.len();
        document
    }

    /// Fails if the document, which was parsed from `text`, is malformed.
    pub(super) fn check(&self, text: &str) -> Result<()> {
        let Some(fault) = &self.fault else { return Ok(()) };
        let fault = fault.trim_start_matches("syntax error: ");
        let message = format!("'{text:.100}' cannot be parsed as XML: {fault:.200}");
        Err(Error::new(ErrorClass::MalformedRecordInParsing, message))
    }

    /// Returns whether the outermost element was read to its end.
    pub(super) fn has_whole_element(&self) -> bool {
        self.has_element && self.open == 0
    }

    /// Returns the index of the outermost element.
    pub(super) fn element(&self) -> Option<usize> {
        self.nodes.iter().position(|node| node.kind == NodeKind::Element)
    }

    /// Returns an element's attributes, without those that declare namespaces.
    pub(super) fn attributes(&self, element: usize) -> impl Iterator<Item = usize> {
        let is_attribute = move |at: &usize| {
            self.nodes[*at].kind == NodeKind::Attribute && self.nodes[*at].parent == element
        };
        let is_declaration = |name: &str| name == "xmlns" || name.starts_with("xmlns:");
        let all = (element + 1..self.nodes.len()).take_while(is_attribute);
        all.filter(move |at| !is_declaration(&self.nodes[*at].name))
    }

    pub(super) fn children(&self, parent: usize) -> impl Iterator<Item = usize> {
        let all = std::iter::successors(Some(parent + 1), |at| Some(self.nodes.get(*at)?.end));
        all.take_while(move |at| *at < self.nodes[parent].end).filter(|at| self.is_content(*at))
    }

    /// Returns whether a node is neither an attribute nor an end tag.
    pub(super) fn is_content(&self, index: usize) -> bool {
        !matches!(self.nodes[index].kind, NodeKind::Attribute | NodeKind::Close)
    }

    fn push(&mut self, kind: NodeKind, name: &str, value: &str) {
        let end = self.nodes.len() + 1;
        self.nodes.push(Node {
            kind,
            name: name.into(),
            value: value.into(),
            parent: self.open,
            end,
        });
    }

    fn read(&mut self, text: &str) -> Parse {
        let mut reader = Reader::from_str(text);
        reader.config_mut().expand_empty_elements = true;
        reader.config_mut().check_comments = true;
        loop {
            let is_first = reader.buffer_position() == 0;
            match reader.read_event()? {
                Event::Start(tag) => self.start(&tag)?,
                Event::End(_) => {
                    let name = self.nodes[self.open].name.clone();
                    self.push(NodeKind::Close, &name, "");
                    self.nodes[self.open].end = self.nodes.len();
                    self.open = self.nodes[self.open].parent;
                }
                Event::Text(text) => self.text(str::from_utf8(&text)?)?,
                Event::CData(text) => self.text(str::from_utf8(&text)?)?,
                Event::GeneralRef(name) => {
                    self.text(&unescape(&format!("&{};", str::from_utf8(&name)?))?)?;
                }
                Event::Comment(text) => self.push(NodeKind::Comment, "", str::from_utf8(&text)?),
                Event::PI(instruction) => {
                    let content = str::from_utf8(instruction.content())?.trim_start();
                    self.push(
                        NodeKind::Instruction,
                        str::from_utf8(instruction.target())?,
                        content,
                    );
                }
                Event::Decl(_) if !is_first => return Err("the declaration is not first".into()),
                Event::Decl(_) | Event::DocType(_) | Event::Empty(_) => {}
                Event::Eof if self.has_element && self.open == 0 => return Ok(()),
                Event::Eof => return Err("it ends too early".into()),
            }
        }
    }

    fn start(&mut self, tag: &BytesStart) -> Parse {
        if std::mem::replace(&mut self.has_element, true) && self.open == 0 {
            return Err("it has several outermost elements".into());
        }
        self.push(NodeKind::Element, checked_name(tag.name().into_inner())?, "");
        self.open = self.nodes.len() - 1;
        for attribute in tag.attributes() {
            let attribute = attribute?;
            let value = str::from_utf8(&attribute.value)?.replace(is_space, " ");
            if value.contains('<') || value.contains(is_forbidden) {
                return Err("an attribute has a character that it must not have".into());
            }
            self.push(
                NodeKind::Attribute,
                checked_name(attribute.key.into_inner())?,
                &unescape(&value)?,
            );
        }
        Ok(())
    }

    fn text(&mut self, text: &str) -> Parse {
        match self.nodes.last_mut() {
            _ if text.contains(is_forbidden) => return Err("it has a control character".into()),
            _ if text.is_empty() || (self.open == 0 && text.chars().all(is_space)) => {}
            _ if self.open == 0 => return Err("it has text outside of its element".into()),
            Some(last) if last.kind == NodeKind::Text => last.value.push_str(text),
            _ => self.push(NodeKind::Text, "", text),
        }
        Ok(())
    }
}

fn checked_name(name: &[u8]) -> Parse<&str> {
    let name = str::from_utf8(name)?;
    if is_name(name) { Ok(name) } else { Err(format!("`{name}` is not a name").into()) }
}
