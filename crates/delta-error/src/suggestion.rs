//! Builds "Did you mean ..?" suggestions for misspelled names.

/// Returns a sentence to append to an error message, which suggests the candidate most similar to
/// `name`. Returns an empty string if no candidate is similar enough.
pub fn suggestion<'a>(name: &str, candidates: impl IntoIterator<Item = &'a str>) -> String {
    let name = name.to_lowercase();
    let scored = candidates.into_iter().map(|candidate| {
        (strsim::normalized_damerau_levenshtein(&name, &candidate.to_lowercase()), candidate)
    });
    let best =
        scored.filter(|(score, _)| *score >= 0.5).max_by(|left, right| left.0.total_cmp(&right.0));
    best.map(|(_, candidate)| format!(". Did you mean `{candidate}`?")).unwrap_or_default()
}
