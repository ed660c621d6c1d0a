//! Resolves the destination file of an export.

use delta_error::{Error, ErrorClass, Result};
use delta_log::{FileLocation, TableStore};
use delta_storage::cloud::{Storage, cloud_url, local_path};

use crate::listing::split_name;

/// Resolves `path` to the file to write. A path inside a Delta table is refused, because the file
/// could overwrite the table's data or be deleted by VACUUM.
pub(crate) async fn locate(storage: &Storage, path: &str) -> Result<FileLocation> {
    let refusal = |reason: &str| {
        Error::new(ErrorClass::StorageError, format!("cannot write `{path}`: {reason}"))
    };
    let no_file = || refusal("it is not a file's name");
    let (folder, name) = split_name(path);
    if ["", ".", ".."].contains(&name) {
        return Err(no_file());
    }
    let (file, is_in_table) = if cloud_url(path)?.is_some() {
        let folder = storage.folder(folder)?;
        (folder.file(name)?, is_in_remote_table(storage, &folder).await?)
    } else {
        // For a symbolic link, replace the link's target and keep the link.
        let typed = local_path(if folder.is_empty() { "." } else { folder })?.join(name);
        let target = typed.canonicalize().unwrap_or_else(|_| typed.clone());
        if typed.metadata().is_ok_and(|meta| !meta.is_file()) {
            return Err(no_file());
        }
        let name = target.file_name().and_then(|name| name.to_str()).ok_or_else(no_file)?;
        let folder = TableStore::local(target.parent().ok_or_else(no_file)?)?;
        let resolved = folder.url().to_file_path().unwrap_or_default();
        (folder.file(name)?, resolved.ancestors().any(|above| above.join("_delta_log").is_dir()))
    };
    if is_in_table {
        return Err(refusal("it lies inside of a Delta table. Choose another folder"));
    }
    Ok(file)
}

async fn is_in_remote_table(storage: &Storage, folder: &TableStore) -> Result<bool> {
    let urls = std::iter::successors(Some(folder.url().clone()), |url| {
        url.join("..").ok().filter(|above| above != url)
    });
    let above = urls.skip(1).map(|url| storage.folder(url.as_str()));
    let above = above.collect::<Result<Vec<_>>>()?;
    let (own, above) = futures::join!(
        delta_log::has_log(folder),
        futures::future::join_all(above.iter().map(delta_log::has_log))
    );
    // Ignore errors from the parent folders: credentials are often limited to a prefix, and cannot
    // list the folders above that prefix.
    Ok(own? || above.into_iter().any(|has_log| has_log.unwrap_or(false)))
}
