//! The settings of Spark and Databricks that SET accepts although they have no effect here.

use delta_error::{Error, Result};

/// The settings that only tune how Spark or Databricks runs a statement. A name that ends in a dot
/// stands for all settings that start with it.
const TUNING: &[&str] = &[
    "enable_photon",
    "hive.exec.max.dynamic.partitions",
    "hive.exec.max.dynamic.partitions.pernode",
    "mapred.reduce.tasks",
    "mapreduce.job.reduces",
    "max_file_partition_bytes",
    "spark.databricks.adaptive.",
    "spark.databricks.delta.autoCompact.",
    "spark.databricks.delta.autoOptimize.",
    "spark.databricks.delta.checkLatestSchemaOnRead",
    "spark.databricks.delta.checkpoint.",
    "spark.databricks.delta.commitValidation.enabled",
    "spark.databricks.delta.formatCheck.enabled",
    "spark.databricks.delta.merge.enableLowShuffle",
    "spark.databricks.delta.merge.materializeSource",
    "spark.databricks.delta.merge.optimizeInsertOnlyMerge.enabled",
    "spark.databricks.delta.merge.repartitionBeforeWrite.enabled",
    "spark.databricks.delta.multiClusterWrites.enabled",
    "spark.databricks.delta.optimize.maxFileSize",
    "spark.databricks.delta.optimize.maxThreads",
    "spark.databricks.delta.optimize.minFileSize",
    "spark.databricks.delta.optimize.repartition.enabled",
    "spark.databricks.delta.optimize.zorder.",
    "spark.databricks.delta.optimizeMetadataQuery.enabled",
    "spark.databricks.delta.optimizeWrite.",
    "spark.databricks.delta.preview.enabled",
    "spark.databricks.delta.snapshotPartitions",
    "spark.databricks.delta.stats.collect",
    "spark.databricks.delta.stats.skipping",
    "spark.databricks.delta.vacuum.logging.enabled",
    "spark.databricks.delta.vacuum.parallelDelete.",
    "spark.databricks.io.cache.",
    "spark.databricks.io.skipping.",
    "spark.databricks.optimizer.",
    "spark.databricks.photon.",
    "spark.databricks.queryWatchdog.",
    "spark.databricks.sql.files.prorateMaxPartitionBytes.enabled",
    "spark.databricks.streaming.statefulOperator.",
    "spark.default.parallelism",
    "spark.driver.maxResultSize",
    "spark.microsoft.delta.optimizeWrite.",
    "spark.sql.adaptive.",
    "spark.sql.autoBroadcastJoinThreshold",
    "spark.sql.broadcastTimeout",
    "spark.sql.cbo.",
    "spark.sql.codegen.",
    "spark.sql.constraintPropagation.enabled",
    "spark.sql.cteRecursionRowLimit",
    "spark.sql.debug.maxToStringFields",
    "spark.sql.exchange.reuse",
    "spark.sql.execution.arrow.",
    "spark.sql.execution.reuseSubquery",
    "spark.sql.execution.sortBeforeRepartition",
    "spark.sql.execution.useObjectHashAggregateExec",
    "spark.sql.files.maxPartitionBytes",
    "spark.sql.files.maxPartitionNum",
    "spark.sql.files.maxRecordsPerFile",
    "spark.sql.files.minPartitionNum",
    "spark.sql.files.openCostInBytes",
    "spark.sql.hive.convertMetastoreParquet",
    "spark.sql.hive.filesourcePartitionFileCacheSize",
    "spark.sql.hive.metastorePartitionPruning",
    "spark.sql.inMemoryColumnarStorage.",
    "spark.sql.join.preferSortMergeJoin",
    "spark.sql.leafNodeDefaultParallelism",
    "spark.sql.maxMetadataStringLength",
    "spark.sql.maxPlanStringLength",
    "spark.sql.optimizer.dynamicPartitionPruning.",
    "spark.sql.optimizer.excludedRules",
    "spark.sql.optimizer.maxIterations",
    "spark.sql.optimizer.nestedSchemaPruning.enabled",
    "spark.sql.optimizer.runtime.",
    "spark.sql.orc.",
    "spark.sql.parquet.aggregatePushdown",
    "spark.sql.parquet.columnarReaderBatchSize",
    "spark.sql.parquet.compression.codec",
    "spark.sql.parquet.enableNestedColumnVectorizedReader",
    "spark.sql.parquet.enableVectorizedReader",
    "spark.sql.parquet.filterPushdown",
    "spark.sql.parquet.vorder.",
    "spark.sql.pivotMaxValues",
    "spark.sql.repl.eagerEval.",
    "spark.sql.shuffle.partitions",
    "spark.sql.sources.bucketing.",
    "spark.sql.sources.commitProtocolClass",
    "spark.sql.sources.parallelPartitionDiscovery.",
    "spark.sql.statistics.",
    "spark.sql.streaming.stateStore.",
    "spark.sql.subexpressionElimination.enabled",
    "spark.sql.windowExec.buffer.",
    "use_cached_result",
];

/// The settings that change Spark's results, each with the one value that holds here.
const FIXED: &[(&str, &str)] = &[
    ("ansi_mode", "true"),
    ("autocommit", "true"),
    ("hive.exec.dynamic.partition", "true"),
    ("hive.exec.dynamic.partition.mode", "nonstrict"),
    ("legacy_time_parser_policy", "CORRECTED"),
    ("spark.databricks.delta.changeDataFeed.timestampOutOfRange.enabled", "false"),
    ("spark.databricks.delta.replaceWhere.constraintCheck.enabled", "true"),
    ("spark.databricks.delta.replaceWhere.dataColumns.enabled", "true"),
    ("spark.sql.ansi.enabled", "true"),
    ("spark.sql.ansi.enforceReservedKeywords", "false"),
    ("spark.sql.caseSensitive", "false"),
    ("spark.sql.crossJoin.enabled", "true"),
    ("spark.sql.datetime.java8API.enabled", "false"),
    ("spark.sql.decimalOperations.allowPrecisionLoss", "true"),
    ("spark.sql.files.ignoreCorruptFiles", "false"),
    ("spark.sql.files.ignoreMissingFiles", "false"),
    ("spark.sql.function.concatBinaryAsString", "false"),
    ("spark.sql.groupByAliases", "true"),
    ("spark.sql.groupByOrdinal", "true"),
    ("spark.sql.jsonGenerator.ignoreNullFields", "true"),
    ("spark.sql.legacy.allowNonEmptyLocationInCTAS", "false"),
    ("spark.sql.legacy.charVarcharAsString", "false"),
    ("spark.sql.legacy.createHiveTableByDefault", "false"),
    ("spark.sql.legacy.ctePrecedencePolicy", "CORRECTED"),
    ("spark.sql.legacy.interval.enabled", "false"),
    ("spark.sql.legacy.parquet.datetimeRebaseModeInRead", "CORRECTED"),
    ("spark.sql.legacy.parquet.datetimeRebaseModeInWrite", "CORRECTED"),
    ("spark.sql.legacy.parquet.int96RebaseModeInRead", "CORRECTED"),
    ("spark.sql.legacy.parquet.int96RebaseModeInWrite", "CORRECTED"),
    ("spark.sql.legacy.timeParserPolicy", "CORRECTED"),
    ("spark.sql.mapKeyDedupPolicy", "EXCEPTION"),
    ("spark.sql.orderByOrdinal", "true"),
    ("spark.sql.parquet.binaryAsString", "false"),
    ("spark.sql.parquet.datetimeRebaseModeInRead", "CORRECTED"),
    ("spark.sql.parquet.datetimeRebaseModeInWrite", "CORRECTED"),
    ("spark.sql.parquet.int96AsTimestamp", "true"),
    ("spark.sql.parquet.int96RebaseModeInRead", "CORRECTED"),
    ("spark.sql.parquet.int96RebaseModeInWrite", "CORRECTED"),
    ("spark.sql.parquet.mergeSchema", "true"),
    ("spark.sql.parquet.outputTimestampType", "TIMESTAMP_MICROS"),
    ("spark.sql.parquet.writeLegacyFormat", "false"),
    ("spark.sql.parser.escapedStringLiterals", "false"),
    ("spark.sql.parser.quotedRegexColumnNames", "false"),
    ("spark.sql.sources.default", "delta"),
    ("spark.sql.sources.partitionColumnTypeInference.enabled", "true"),
    ("spark.sql.storeAssignmentPolicy", "ANSI"),
    ("spark.sql.streaming.schemaInference", "true"),
    ("spark.sql.timestampType", "TIMESTAMP_LTZ"),
];

fn fixed(key: &str) -> Option<&'static (&'static str, &'static str)> {
    FIXED.iter().find(|(known, _)| known.eq_ignore_ascii_case(key))
}

/// Returns the usual spelling of `key` if it is one of these settings.
pub(super) fn find(key: &str) -> Option<String> {
    let tuning = TUNING.iter().find_map(|known| {
        let (start, rest) = key.split_at_checked(known.len())?;
        (start.eq_ignore_ascii_case(known) && known.ends_with('.') != rest.is_empty())
            .then(|| format!("{known}{rest}"))
    });
    tuning.or_else(|| fixed(key).map(|(known, _)| (*known).to_owned()))
}

/// Returns the value that a setting always has here, unless it only tunes Spark.
pub(super) fn only_value(key: &str) -> Option<&'static str> {
    fixed(key).map(|(_, value)| *value)
}

/// Fails if Spark would give other results with `value` than this engine gives.
pub(super) fn check(key: &str, value: &str) -> Result<()> {
    match only_value(key) {
        Some(only) if !only.eq_ignore_ascii_case(value) => {
            Err(Error::unsupported(format!("`{key}` = {value}"))
                .with_advice(&format!("It is always {only}"))
                .about(key))
        }
        _ => Ok(()),
    }
}
