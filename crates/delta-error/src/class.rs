//! The table of error classes.

use crate::kind::ErrorKind::{
    self, Execution, FileChanged, Invalid, NotYet, Syntax, Table, Unsupported,
};
use crate::kind::TableErrorKind as Of;

macro_rules! classes {
    ($($(#[$doc:meta])* $class:ident = ($name:literal, $sqlstate:literal, $kind:expr),)*) => {
        /// What went wrong, for programs to branch on. It is displayed as its [name](Self::name).
        ///
        /// Where Spark or Delta Lake has a class for the failure, the name and SQLSTATE are theirs.
        #[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, thiserror::Error)]
        #[error("{}", self.name())]
        #[non_exhaustive]
        pub enum ErrorClass {
            $($(#[$doc])* $class,)*
        }

        impl ErrorClass {
            /// Every class, in the order of the variants.
            const ALL: &'static [Self] = &[$(Self::$class,)*];

            /// The name, such as `UNRESOLVED_COLUMN`.
            pub fn name(self) -> &'static str {
                match self { $(Self::$class => $name,)* }
            }

            /// Returns the five-character SQLSTATE code, such as `42703`.
            pub fn sqlstate(self) -> &'static str {
                match self { $(Self::$class => $sqlstate,)* }
            }

            /// The broad group that the class belongs to.
            pub fn kind(self) -> ErrorKind {
                match self { $(Self::$class => $kind,)* }
            }
        }
    };
}

impl ErrorClass {
    /// Returns the class with this [name](Self::name).
    pub fn from_name(name: &str) -> Option<Self> {
        Self::ALL.iter().copied().find(|class| class.name() == name)
    }

    /// Returns the class as an error, for another crate's error type to return from
    /// [`source`](std::error::Error::source).
    ///
    /// An error that comes out of a DataFusion plan is a `dyn Error`. With this source, the error
    /// keeps its class when it is converted to [`crate::Error`], although this crate cannot name
    /// the error's type.
    pub fn as_source(self) -> &'static (dyn std::error::Error + 'static) {
        &Self::ALL[self as usize]
    }
}

classes! {
    /// The text is not SQL that the parser knows.
    ParseSyntaxError = ("PARSE_SYNTAX_ERROR", "42601", Syntax),

    /// The statement needs something that is not implemented.
    UnsupportedFeature = ("UNSUPPORTED_FEATURE", "0A000", Unsupported),
    /// A subquery is used in a position where subqueries are not supported.
    UnsupportedSubqueryExpressionCategory = ("UNSUPPORTED_SUBQUERY_EXPRESSION_CATEGORY", "0A000", Unsupported),

    /// The statement cannot run, and no narrower class says why.
    InvalidStatement = ("INVALID_STATEMENT", "42000", Invalid),
    /// A name could mean more than one column.
    AmbiguousReference = ("AMBIGUOUS_REFERENCE", "42704", Invalid),
    /// A table's alias names more or fewer columns than the table has.
    AssignmentArityMismatch = ("ASSIGNMENT_ARITY_MISMATCH", "42802", Invalid),
    /// The name in `name.*` is no table or struct.
    CannotResolveStarExpand = ("CANNOT_RESOLVE_STAR_EXPAND", "42704", Invalid),
    /// Two columns have the same name.
    ColumnAlreadyExists = ("COLUMN_ALREADY_EXISTS", "42711", Invalid),
    /// A view names more or fewer columns than its query has.
    CreateViewColumnArityMismatch = ("CREATE_VIEW_COLUMN_ARITY_MISMATCH", "21S01", Invalid),
    /// A value's type does not fit the operator, function or column.
    DatatypeMismatch = ("DATATYPE_MISMATCH", "42K09", Invalid),
    /// A column cannot be renamed, dropped or given another type, because a constraint or a
    /// generated column depends on it.
    DeltaConstraintDependentColumnChange = ("DELTA_CONSTRAINT_DEPENDENT_COLUMN_CHANGE", "42K09", Invalid),
    /// An existing row breaks a new constraint.
    DeltaNewCheckConstraintViolation = ("DELTA_NEW_CHECK_CONSTRAINT_VIOLATION", "23512", Invalid),
    /// An existing row has NULL in a column that is to be NOT NULL.
    DeltaNewNotNullViolation = ("DELTA_NEW_NOT_NULL_VIOLATION", "23512", Invalid),
    /// A stream has met a commit that updates or deletes rows.
    DeltaSourceTableIgnoreChanges = ("DELTA_SOURCE_TABLE_IGNORE_CHANGES", "0A000", Invalid),
    /// A WITH clause defines a name twice.
    DuplicatedCteNames = ("DUPLICATED_CTE_NAMES", "42602", Invalid),
    /// The statement exceeds a limit on its size or nesting, such as on the number of joins.
    ExceedStatementLimit = ("EXCEED_STATEMENT_LIMIT", "54001", Invalid),
    /// A struct has no field of this name.
    FieldNotFound = ("FIELD_NOT_FOUND", "42704", Invalid),
    /// GROUP BY has an aggregate.
    GroupByAggregate = ("GROUP_BY_AGGREGATE", "42903", Invalid),
    /// GROUP BY gives the position of a column that is not there.
    GroupByPosOutOfRange = ("GROUP_BY_POS_OUT_OF_RANGE", "42805", Invalid),
    /// A view's query no longer returns one of the view's columns.
    IncompatibleViewSchemaChange = ("INCOMPATIBLE_VIEW_SCHEMA_CHANGE", "51024", Invalid),
    /// The rows have more or fewer values than the table has columns.
    InsertColumnArityMismatch = ("INSERT_COLUMN_ARITY_MISMATCH", "21S01", Invalid),
    /// A setting cannot have this value.
    InvalidConfValue = ("INVALID_CONF_VALUE", "22022", Invalid),
    /// A date pattern is not valid.
    InvalidDatetimePattern = ("INVALID_DATETIME_PATTERN", "22007", Invalid),
    /// A name cannot be used for a schema, table or view.
    InvalidIdentifier = ("INVALID_IDENTIFIER", "42602", Invalid),
    /// The rows of a VALUES list do not form a valid table.
    InvalidInlineTable = ("INVALID_INLINE_TABLE", "42000", Invalid),
    /// LIMIT or OFFSET is negative.
    InvalidLimitLikeExpression = ("INVALID_LIMIT_LIKE_EXPRESSION", "42K0E", Invalid),
    /// An option is unknown, or its value is not valid.
    InvalidOptions = ("INVALID_OPTIONS", "42K06", Invalid),
    /// A subquery has the wrong number of columns.
    InvalidSubqueryExpression = ("INVALID_SUBQUERY_EXPRESSION", "42823", Invalid),
    /// A stored view reads a temporary one.
    InvalidTempObjReference = ("INVALID_TEMP_OBJ_REFERENCE", "42K0F", Invalid),
    /// A text is not a time zone.
    InvalidTimezone = ("INVALID_TIMEZONE", "22009", Invalid),
    /// WHERE has an aggregate.
    InvalidWhereCondition = ("INVALID_WHERE_CONDITION", "42903", Invalid),
    /// The credentials or options of a store are missing or not valid.
    InvalidStorageConfiguration = ("INVALID_STORAGE_CONFIGURATION", "F0000", Invalid),
    /// A column is neither grouped nor aggregated.
    MissingAggregation = ("MISSING_AGGREGATION", "42803", Invalid),
    /// OVER names a window that is not defined.
    MissingWindowSpecification = ("MISSING_WINDOW_SPECIFICATION", "42P20", Invalid),
    /// An aggregate's argument has another aggregate.
    NestedAggregateFunction = ("NESTED_AGGREGATE_FUNCTION", "42607", Invalid),
    /// The sides of UNION, EXCEPT or INTERSECT differ in their number of columns.
    NumColumnsMismatch = ("NUM_COLUMNS_MISMATCH", "42826", Invalid),
    /// ORDER BY gives the position of a column that is not there.
    OrderByPosOutOfRange = ("ORDER_BY_POS_OUT_OF_RANGE", "42805", Invalid),
    /// There is no file or folder at a path.
    PathNotFound = ("PATH_NOT_FOUND", "42K03", Invalid),
    /// A view reads itself.
    RecursiveView = ("RECURSIVE_VIEW", "42K0H", Invalid),
    /// The schema exists already.
    SchemaAlreadyExists = ("SCHEMA_ALREADY_EXISTS", "42P06", Invalid),
    /// The schema to drop has tables or views.
    SchemaNotEmpty = ("SCHEMA_NOT_EMPTY", "2BP01", Invalid),
    /// There is no schema of this name.
    SchemaNotFound = ("SCHEMA_NOT_FOUND", "42704", Invalid),
    /// There is no setting of this name.
    SqlConfNotFound = ("SQL_CONF_NOT_FOUND", "42K0I", Invalid),
    /// The table or view exists already.
    TableOrViewAlreadyExists = ("TABLE_OR_VIEW_ALREADY_EXISTS", "42P07", Invalid),
    /// There is no table or view of this name.
    TableOrViewNotFound = ("TABLE_OR_VIEW_NOT_FOUND", "42P01", Invalid),
    /// No schema can be inferred, because the files are empty, have no columns or are of unknown
    /// format.
    UnableToInferSchema = ("UNABLE_TO_INFER_SCHEMA", "42KD9", Invalid),
    /// A parameter has no value.
    UnboundSqlParameter = ("UNBOUND_SQL_PARAMETER", "42P02", Invalid),
    /// There is no table function of this name.
    UnresolvableTableValuedFunction = ("UNRESOLVABLE_TABLE_VALUED_FUNCTION", "42883", Invalid),
    /// There is no column of this name.
    UnresolvedColumn = ("UNRESOLVED_COLUMN", "42703", Invalid),
    /// There is no function of this name.
    UnresolvedRoutine = ("UNRESOLVED_ROUTINE", "42883", Invalid),
    /// One side of a join lacks a column of USING.
    UnresolvedUsingColumnForJoin = ("UNRESOLVED_USING_COLUMN_FOR_JOIN", "42703", Invalid),
    /// There is no type of this name.
    UnsupportedDatatype = ("UNSUPPORTED_DATATYPE", "0A000", Invalid),
    /// A window function has no OVER.
    WindowFunctionWithoutOverClause = ("WINDOW_FUNCTION_WITHOUT_OVER_CLAUSE", "42601", Invalid),
    /// The statement needs a table and was given a view, or the reverse.
    WrongCommandForObjectType = ("WRONG_COMMAND_FOR_OBJECT_TYPE", "42809", Invalid),
    /// A function was given too many or too few arguments.
    WrongNumArgs = ("WRONG_NUM_ARGS", "42605", Invalid),

    /// The statement failed while it ran, and no narrower class says why.
    ExecutionFailed = ("EXECUTION_FAILED", "22000", Execution),
    /// A result does not fit its type.
    ArithmeticOverflow = ("ARITHMETIC_OVERFLOW", "22003", Execution),
    /// A text does not fit a date pattern.
    CannotParseTimestamp = ("CANNOT_PARSE_TIMESTAMP", "22007", Execution),
    /// A value cannot be cast to the type.
    CastInvalidInput = ("CAST_INVALID_INPUT", "22018", Execution),
    /// A number is too large for the type that it is cast to.
    CastOverflow = ("CAST_OVERFLOW", "22003", Execution),
    /// A date or timestamp is out of range.
    DatetimeOverflow = ("DATETIME_OVERFLOW", "22008", Execution),
    /// A value does not fit the type of its column.
    DeltaCastOverflowInTableWrite = ("DELTA_CAST_OVERFLOW_IN_TABLE_WRITE", "22003", Execution),
    /// A row has a value for a column that is GENERATED ALWAYS AS IDENTITY.
    DeltaIdentityColumnsExplicitInsertNotSupported = ("DELTA_IDENTITY_COLUMNS_EXPLICIT_INSERT_NOT_SUPPORTED", "42808", Execution),
    /// A MERGE has two source rows for one target row.
    DeltaMultipleSourceRowMatchingTargetRowInMerge = ("DELTA_MULTIPLE_SOURCE_ROW_MATCHING_TARGET_ROW_IN_MERGE", "21506", Execution),
    /// A text is too long for its column.
    DeltaExceedCharVarcharLimit = ("DELTA_EXCEED_CHAR_VARCHAR_LIMIT", "22001", Execution),
    /// A new row has NULL in a column that is NOT NULL.
    DeltaNotNullConstraintViolated = ("DELTA_NOT_NULL_CONSTRAINT_VIOLATED", "23502", Execution),
    /// A new row lies outside of what REPLACE WHERE replaces.
    DeltaReplaceWhereMismatch = ("DELTA_REPLACE_WHERE_MISMATCH", "44000", Execution),
    /// A new row breaks a constraint.
    DeltaViolateConstraintWithValues = ("DELTA_VIOLATE_CONSTRAINT_WITH_VALUES", "23001", Execution),
    /// A divisor is zero.
    DivideByZero = ("DIVIDE_BY_ZERO", "22012", Execution),
    /// A map would have a key twice.
    DuplicatedMapKey = ("DUPLICATED_MAP_KEY", "23505", Execution),
    /// A row fails a pipeline's expectation that has ON VIOLATION FAIL UPDATE.
    ExpectationViolation = ("EXPECTATION_VIOLATION", "22000", Execution),
    /// A bug: a panic, or a state that should not occur.
    InternalError = ("INTERNAL_ERROR", "XX000", Execution),
    /// An index lies outside of an array.
    InvalidArrayIndex = ("INVALID_ARRAY_INDEX", "22003", Execution),
    /// The index of `element_at` lies outside of an array.
    InvalidArrayIndexInElementAt = ("INVALID_ARRAY_INDEX_IN_ELEMENT_AT", "22003", Execution),
    /// The index of `element_at` is zero.
    InvalidIndexOfZero = ("INVALID_INDEX_OF_ZERO", "22003", Execution),
    /// A function cannot take this value.
    InvalidParameterValue = ("INVALID_PARAMETER_VALUE", "22023", Execution),
    /// A text is not a URL.
    InvalidUrl = ("INVALID_URL", "22P02", Execution),
    /// A variant cannot be cast to the type.
    InvalidVariantCast = ("INVALID_VARIANT_CAST", "22023", Execution),
    /// A text is not a path into a variant.
    InvalidVariantGetPath = ("INVALID_VARIANT_GET_PATH", "22023", Execution),
    /// A row of a plain file, or a JSON text, cannot be read.
    MalformedRecordInParsing = ("MALFORMED_RECORD_IN_PARSING", "22023", Execution),
    /// A map would have NULL as a key.
    NullMapKey = ("NULL_MAP_KEY", "2200E", Execution),
    /// A number has more digits than the decimal type that it is cast to.
    NumericValueOutOfRange = ("NUMERIC_VALUE_OUT_OF_RANGE", "22003", Execution),
    /// A subquery that stands for one value has several rows.
    ScalarSubqueryTooManyRows = ("SCALAR_SUBQUERY_TOO_MANY_ROWS", "21000", Execution),
    /// The statement needs more memory than the limit allows.
    UnableToAcquireMemory = ("UNABLE_TO_ACQUIRE_MEMORY", "53200", Execution),

    /// A plain file changed while it was being read.
    FileChanged = ("FILE_CHANGED", "58030", FileChanged),

    /// The input of a pipeline's flow has no columns yet.
    InputNotReady = ("INPUT_NOT_READY", "55000", NotYet),

    /// There is no Delta table at the location.
    DeltaMissingDeltaTable = ("DELTA_MISSING_DELTA_TABLE", "42P01", Table(Of::NotATable)),

    /// The time is before the table's oldest version.
    DeltaTimestampEarlierThanCommitRetention = ("DELTA_TIMESTAMP_EARLIER_THAN_COMMIT_RETENTION", "42816", Table(Of::OutOfRange)),
    /// The time is after the table's newest version.
    DeltaTimestampGreaterThanCommit = ("DELTA_TIMESTAMP_GREATER_THAN_COMMIT", "42816", Table(Of::OutOfRange)),
    /// The log does not have this version.
    DeltaVersionNotFound = ("DELTA_VERSION_NOT_FOUND", "22003", Table(Of::OutOfRange)),

    /// Reading the table needs a feature that is not implemented.
    DeltaUnsupportedFeaturesForRead = ("DELTA_UNSUPPORTED_FEATURES_FOR_READ", "56038", Table(Of::Unsupported)),
    /// Writing the table needs a feature that is not implemented.
    DeltaUnsupportedFeaturesForWrite = ("DELTA_UNSUPPORTED_FEATURES_FOR_WRITE", "56038", Table(Of::Unsupported)),

    /// The log names a file that does not exist.
    DeltaFileNotFound = ("DELTA_FILE_NOT_FOUND", "42K03", Table(Of::MissingFile)),

    /// A file cannot be decoded.
    DamagedFile = ("DAMAGED_FILE", "XX001", Table(Of::Corrupt)),
    /// The log breaks the protocol.
    DeltaStateRecoverError = ("DELTA_STATE_RECOVER_ERROR", "XXKDS", Table(Of::Corrupt)),
    /// A commit is missing from the log.
    DeltaVersionsNotContiguous = ("DELTA_VERSIONS_NOT_CONTIGUOUS", "KD00C", Table(Of::Corrupt)),

    /// The table does not allow the operation, and no narrower class says why.
    InvalidTableOperation = ("INVALID_TABLE_OPERATION", "22023", Table(Of::InvalidInput)),
    /// The table is append-only.
    DeltaCannotModifyAppendOnly = ("DELTA_CANNOT_MODIFY_APPEND_ONLY", "42809", Table(Of::InvalidInput)),
    /// The `checkConstraints` feature cannot be dropped while the table has CHECK constraints.
    DeltaCannotDropCheckConstraintFeature = ("DELTA_CANNOT_DROP_CHECK_CONSTRAINT_FEATURE", "0AKDE", Table(Of::InvalidInput)),
    /// The table property cannot be set or unset by a user.
    DeltaCannotModifyTableProperty = ("DELTA_CANNOT_MODIFY_TABLE_PROPERTY", "42939", Table(Of::InvalidInput)),
    /// Every column is a partition column.
    DeltaCannotUseAllColumnsForPartition = ("DELTA_CANNOT_USE_ALL_COLUMNS_FOR_PARTITION", "428FT", Table(Of::InvalidInput)),
    /// The table's columns or partitioning changed incompatibly within the requested versions of
    /// the change data feed.
    DeltaChangeDataFeedIncompatibleSchemaChange = ("DELTA_CHANGE_DATA_FEED_INCOMPATIBLE_SCHEMA_CHANGE", "0AKDC", Table(Of::InvalidInput)),
    /// CLUSTER BY names too many columns.
    DeltaClusterByInvalidNumColumns = ("DELTA_CLUSTER_BY_INVALID_NUM_COLUMNS", "54000", Table(Of::InvalidInput)),
    /// The table would be both clustered and partitioned.
    DeltaClusterByWithPartitionedBy = ("DELTA_CLUSTER_BY_WITH_PARTITIONED_BY", "42613", Table(Of::InvalidInput)),
    /// A nested field is named, as in `a.b`, but its parent is not a struct.
    DeltaColumnPathNotNested = ("DELTA_COLUMN_PATH_NOT_NESTED", "42704", Table(Of::InvalidInput)),
    /// A constraint of this name exists already.
    DeltaConstraintAlreadyExists = ("DELTA_CONSTRAINT_ALREADY_EXISTS", "42710", Table(Of::InvalidInput)),
    /// There is no constraint of this name.
    DeltaConstraintDoesNotExist = ("DELTA_CONSTRAINT_DOES_NOT_EXIST", "42704", Table(Of::InvalidInput)),
    /// The folder of a new table holds other files.
    DeltaCreateTableWithNonEmptyLocation = ("DELTA_CREATE_TABLE_WITH_NON_EMPTY_LOCATION", "42601", Table(Of::InvalidInput)),
    /// The column to drop is the only one left.
    DeltaDropColumnOnSingleFieldSchema = ("DELTA_DROP_COLUMN_ON_SINGLE_FIELD_SCHEMA", "0AKDC", Table(Of::InvalidInput)),
    /// Dropping `checkpointProtection` needs TRUNCATE HISTORY.
    DeltaFeatureCanOnlyDropCheckpointProtectionWithHistoryTruncation = ("DELTA_FEATURE_CAN_ONLY_DROP_CHECKPOINT_PROTECTION_WITH_HISTORY_TRUNCATION", "55000", Table(Of::InvalidInput)),
    /// DROP FEATURE names a feature that the table does not have.
    DeltaFeatureDropFeatureNotPresent = ("DELTA_FEATURE_DROP_FEATURE_NOT_PRESENT", "55000", Table(Of::InvalidInput)),
    /// DROP FEATURE was given TRUNCATE HISTORY for a feature that does not need it.
    DeltaFeatureDropHistoryTruncationNotAllowed = ("DELTA_FEATURE_DROP_HISTORY_TRUNCATION_NOT_ALLOWED", "42000", Table(Of::InvalidInput)),
    /// The feature cannot be dropped.
    DeltaFeatureDropNonremovableFeature = ("DELTA_FEATURE_DROP_NONREMOVABLE_FEATURE", "0AKDC", Table(Of::InvalidInput)),
    /// A table feature cannot be dropped yet, because older versions that are still retained use
    /// it.
    DeltaFeatureDropWaitForRetentionPeriod = ("DELTA_FEATURE_DROP_WAIT_FOR_RETENTION_PERIOD", "22KD0", Table(Of::InvalidInput)),
    /// The table would violate the requirements of Iceberg compatibility (UniForm).
    DeltaIcebergCompatViolation = ("DELTA_ICEBERG_COMPAT_VIOLATION", "KD00E", Table(Of::InvalidInput)),
    /// The requested range of the change data feed starts after its end.
    DeltaInvalidCdcRange = ("DELTA_INVALID_CDC_RANGE", "22003", Table(Of::InvalidInput)),
    /// A column's name has a character that needs column mapping.
    DeltaInvalidCharactersInColumnNames = ("DELTA_INVALID_CHARACTERS_IN_COLUMN_NAMES", "42K05", Table(Of::InvalidInput)),
    /// A column's type cannot partition a table.
    DeltaInvalidPartitionColumnType = ("DELTA_INVALID_PARTITION_COLUMN_TYPE", "42996", Table(Of::InvalidInput)),
    /// The change data feed was off at one of the versions whose changes were requested.
    DeltaMissingChangeData = ("DELTA_MISSING_CHANGE_DATA", "KD002", Table(Of::InvalidInput)),
    /// A field inside of an array or map is NOT NULL.
    DeltaNestedNotNullConstraint = ("DELTA_NESTED_NOT_NULL_CONSTRAINT", "0AKDC", Table(Of::InvalidInput)),
    /// A partition column is not a column of the table.
    DeltaPartitionColumnNotFound = ("DELTA_PARTITION_COLUMN_NOT_FOUND", "42703", Table(Of::InvalidInput)),
    /// A column has a name that the change data feed reserves.
    DeltaTableAlreadyContainsCdcColumns = ("DELTA_TABLE_ALREADY_CONTAINS_CDC_COLUMNS", "42711", Table(Of::InvalidInput)),
    /// There is no `delta.*` table property of this name.
    DeltaUnknownConfiguration = ("DELTA_UNKNOWN_CONFIGURATION", "F0000", Table(Of::InvalidInput)),
    /// A column's type cannot change in this way.
    DeltaUnsupportedAlterTableChangeColOp = ("DELTA_UNSUPPORTED_ALTER_TABLE_CHANGE_COL_OP", "0AKDC", Table(Of::InvalidInput)),
    /// A table would be a clone of itself.
    DeltaUnsupportedCloneReplaceSameTable = ("DELTA_UNSUPPORTED_CLONE_REPLACE_SAME_TABLE", "0AKDC", Table(Of::InvalidInput)),
    /// The column mapping mode cannot change in this way.
    DeltaUnsupportedColumnMappingModeChange = ("DELTA_UNSUPPORTED_COLUMN_MAPPING_MODE_CHANGE", "0AKDC", Table(Of::InvalidInput)),
    /// Delta tables cannot store a column's type.
    DeltaUnsupportedDataTypes = ("DELTA_UNSUPPORTED_DATA_TYPES", "0AKDC", Table(Of::InvalidInput)),
    /// The column to drop is a clustering key.
    DeltaUnsupportedDropClusteringColumn = ("DELTA_UNSUPPORTED_DROP_CLUSTERING_COLUMN", "0AKDC", Table(Of::InvalidInput)),
    /// Dropping a column needs column mapping.
    DeltaUnsupportedDropColumn = ("DELTA_UNSUPPORTED_DROP_COLUMN", "0AKDC", Table(Of::InvalidInput)),
    /// The column to drop partitions the table.
    DeltaUnsupportedDropPartitionColumn = ("DELTA_UNSUPPORTED_DROP_PARTITION_COLUMN", "0AKDC", Table(Of::InvalidInput)),
    /// A `delta.feature.*` property has another value than `supported`.
    DeltaUnsupportedFeatureStatus = ("DELTA_UNSUPPORTED_FEATURE_STATUS", "0AKDE", Table(Of::InvalidInput)),
    /// Renaming a column needs column mapping.
    DeltaUnsupportedRenameColumn = ("DELTA_UNSUPPORTED_RENAME_COLUMN", "0AKDC", Table(Of::InvalidInput)),
    /// The retention period given to VACUUM is shorter than the table's retention period.
    DeltaVacuumRetentionPeriodTooShort = ("DELTA_VACUUM_RETENTION_PERIOD_TOO_SHORT", "22003", Table(Of::InvalidInput)),

    /// Another commit added files that the statement would have read.
    DeltaConcurrentAppend = ("DELTA_CONCURRENT_APPEND", "2D521", Table(Of::Conflict)),
    /// Another commit removed a file that the statement removes too.
    DeltaConcurrentDeleteDelete = ("DELTA_CONCURRENT_DELETE_DELETE", "2D521", Table(Of::Conflict)),
    /// Another commit removed a file that the statement read.
    DeltaConcurrentDeleteRead = ("DELTA_CONCURRENT_DELETE_READ", "2D521", Table(Of::Conflict)),
    /// A concurrent commit recorded a transaction with the same application id, or the same load of
    /// files.
    DeltaConcurrentTransaction = ("DELTA_CONCURRENT_TRANSACTION", "2D521", Table(Of::Conflict)),
    /// A concurrent commit conflicts with this one, and no narrower class says how.
    DeltaConcurrentWrite = ("DELTA_CONCURRENT_WRITE", "2D521", Table(Of::Conflict)),
    /// Another commit changed the table's definition.
    DeltaMetadataChanged = ("DELTA_METADATA_CHANGED", "2D521", Table(Of::Conflict)),
    /// Another commit changed the table's protocol, or created the table.
    DeltaProtocolChanged = ("DELTA_PROTOCOL_CHANGED", "2D521", Table(Of::Conflict)),

    /// The store failed during the commit, which may or may not have happened.
    CommitOutcomeUnknown = ("COMMIT_OUTCOME_UNKNOWN", "40003", Table(Of::CommitUnknown)),

    /// There is no space left to write a file.
    DiskFull = ("DISK_FULL", "53100", Table(Of::Storage)),
    /// The disk or the object store denied access.
    StorageAccessDenied = ("STORAGE_ACCESS_DENIED", "42501", Table(Of::Storage)),
    /// A request to the disk or the object store failed.
    StorageError = ("STORAGE_ERROR", "58030", Table(Of::Storage)),

    /// The statement was cancelled before it committed.
    StatementCancelled = ("STATEMENT_CANCELLED", "57014", Table(Of::Cancelled)),

    /// NEW
    AddDefaultUnsupported = ("ADD_DEFAULT_UNSUPPORTED", "42623", Invalid),
    /// NEW
    AggregateFunctionWithNondeterministicExpression = ("AGGREGATE_FUNCTION_WITH_NONDETERMINISTIC_EXPRESSION", "42845", Invalid),
    /// NEW
    AggregateOutOfMemory = ("AGGREGATE_OUT_OF_MEMORY", "82001", Invalid),
    /// NEW
    AllParametersMustBeNamed = ("ALL_PARAMETERS_MUST_BE_NAMED", "07001", Invalid),
    /// NEW
    AllPartitionColumnsNotAllowed = ("ALL_PARTITION_COLUMNS_NOT_ALLOWED", "KD005", Invalid),
    /// NEW
    AlterTableColumnDescriptorDuplicate = ("ALTER_TABLE_COLUMN_DESCRIPTOR_DUPLICATE", "42710", Invalid),
    /// NEW
    AmbiguousAliasInNestedCte = ("AMBIGUOUS_ALIAS_IN_NESTED_CTE", "42KD0", Invalid),
    /// NEW
    AmbiguousColumnOrField = ("AMBIGUOUS_COLUMN_OR_FIELD", "42702", Invalid),
    /// NEW
    AmbiguousColumnReference = ("AMBIGUOUS_COLUMN_REFERENCE", "42702", Invalid),
    /// NEW
    AmbiguousLateralColumnAlias = ("AMBIGUOUS_LATERAL_COLUMN_ALIAS", "42702", Invalid),
    /// NEW
    AmbiguousReferenceToFields = ("AMBIGUOUS_REFERENCE_TO_FIELDS", "42000", Invalid),
    /// NEW
    AmbiguousResolverExtension = ("AMBIGUOUS_RESOLVER_EXTENSION", "XX000", Invalid),
    /// NEW
    AppendOnceFromBatchQuery = ("APPEND_ONCE_FROM_BATCH_QUERY", "42000", Invalid),
    /// NEW
    ApproxTopKMaxItemsTrackedExceedsLimit = ("APPROX_TOP_K_MAX_ITEMS_TRACKED_EXCEEDS_LIMIT", "22023", Execution),
    /// NEW
    ApproxTopKMaxItemsTrackedLessThanK = ("APPROX_TOP_K_MAX_ITEMS_TRACKED_LESS_THAN_K", "22023", Execution),
    /// NEW
    ApproxTopKNonPositiveArg = ("APPROX_TOP_K_NON_POSITIVE_ARG", "22023", Execution),
    /// NEW
    ApproxTopKNullArg = ("APPROX_TOP_K_NULL_ARG", "22004", Execution),
    /// NEW
    ApproxTopKSketchSizeNotMatch = ("APPROX_TOP_K_SKETCH_SIZE_NOT_MATCH", "42846", Invalid),
    /// NEW
    ApproxTopKSketchTypeNotMatch = ("APPROX_TOP_K_SKETCH_TYPE_NOT_MATCH", "42846", Invalid),
    /// NEW
    ArrowTypeMismatch = ("ARROW_TYPE_MISMATCH", "42K0G", Invalid),
    /// NEW
    ArtifactAlreadyExists = ("ARTIFACT_ALREADY_EXISTS", "42713", Invalid),
    /// NEW
    AsOfJoin = ("AS_OF_JOIN", "42604", Invalid),
    /// NEW
    BatchMetadataNotFound = ("BATCH_METADATA_NOT_FOUND", "42K03", Invalid),
    /// NEW
    BinaryArithmeticOverflow = ("BINARY_ARITHMETIC_OVERFLOW", "22003", Execution),
    /// NEW
    CallOnStreamingDatasetUnsupported = ("CALL_ON_STREAMING_DATASET_UNSUPPORTED", "42KDE", Invalid),
    /// NEW
    CannotAlterCollationBucketColumn = ("CANNOT_ALTER_COLLATION_BUCKET_COLUMN", "428FR", Invalid),
    /// NEW
    CannotAlterPartitionColumn = ("CANNOT_ALTER_PARTITION_COLUMN", "428FR", Invalid),
    /// NEW
    CannotAssignEventTimeColumnWithoutWatermark = ("CANNOT_ASSIGN_EVENT_TIME_COLUMN_WITHOUT_WATERMARK", "42611", Invalid),
    /// NEW
    CannotCastDatatype = ("CANNOT_CAST_DATATYPE", "42846", Invalid),
    /// NEW
    CannotConvertProtobufFieldTypeToSqlType = ("CANNOT_CONVERT_PROTOBUF_FIELD_TYPE_TO_SQL_TYPE", "42846", Invalid),
    /// NEW
    CannotConvertProtobufMessageTypeToSqlType = ("CANNOT_CONVERT_PROTOBUF_MESSAGE_TYPE_TO_SQL_TYPE", "42846", Invalid),
    /// NEW
    CannotConvertSqlTypeToProtobufFieldType = ("CANNOT_CONVERT_SQL_TYPE_TO_PROTOBUF_FIELD_TYPE", "42846", Invalid),
    /// NEW
    CannotConvertSqlValueToProtobufEnumType = ("CANNOT_CONVERT_SQL_VALUE_TO_PROTOBUF_ENUM_TYPE", "42846", Invalid),
    /// NEW
    CannotCreateDataSourceTable = ("CANNOT_CREATE_DATA_SOURCE_TABLE", "42KDE", Invalid),
    /// NEW
    CannotDecodeUrl = ("CANNOT_DECODE_URL", "22546", Execution),
    /// NEW
    CannotInvokeInTransformations = ("CANNOT_INVOKE_IN_TRANSFORMATIONS", "0A000", Unsupported),
    /// NEW
    CannotLoadCheckpointFileManager = ("CANNOT_LOAD_CHECKPOINT_FILE_MANAGER", "58030", Invalid),
    /// NEW
    CannotLoadFunctionClass = ("CANNOT_LOAD_FUNCTION_CLASS", "46103", Invalid),
    /// NEW
    CannotLoadProtobufClass = ("CANNOT_LOAD_PROTOBUF_CLASS", "42K03", Invalid),
    /// NEW
    CannotLoadStateStore = ("CANNOT_LOAD_STATE_STORE", "58030", Invalid),
    /// NEW
    CannotMergeIncompatibleDataType = ("CANNOT_MERGE_INCOMPATIBLE_DATA_TYPE", "42825", Invalid),
    /// NEW
    CannotMergeSchemas = ("CANNOT_MERGE_SCHEMAS", "42KD9", Invalid),
    /// NEW
    CannotModifyConfig = ("CANNOT_MODIFY_CONFIG", "46110", Invalid),
    /// NEW
    CannotModifyStaticConfig = ("CANNOT_MODIFY_STATIC_CONFIG", "46110", Invalid),
    /// NEW
    CannotParseDecimal = ("CANNOT_PARSE_DECIMAL", "22018", Execution),
    /// NEW
    CannotParseInterval = ("CANNOT_PARSE_INTERVAL", "22006", Execution),
    /// NEW
    CannotParseJsonField = ("CANNOT_PARSE_JSON_FIELD", "2203G", Execution),
    /// NEW
    CannotParseProtobufDescriptor = ("CANNOT_PARSE_PROTOBUF_DESCRIPTOR", "22018", Execution),
    /// NEW
    CannotParseTime = ("CANNOT_PARSE_TIME", "22010", Execution),
    /// NEW
    CannotRecognizeHiveType = ("CANNOT_RECOGNIZE_HIVE_TYPE", "429BB", Invalid),
    /// NEW
    CannotRemoveReservedProperty = ("CANNOT_REMOVE_RESERVED_PROPERTY", "42000", Invalid),
    /// NEW
    CannotRenameAcrossSchema = ("CANNOT_RENAME_ACROSS_SCHEMA", "0AKD0", Unsupported),
    /// NEW
    CannotResolveDataframeColumn = ("CANNOT_RESOLVE_DATAFRAME_COLUMN", "42704", Invalid),
    /// NEW
    CannotRestorePermissionsForPath = ("CANNOT_RESTORE_PERMISSIONS_FOR_PATH", "58030", Invalid),
    /// NEW
    CannotUpdateField = ("CANNOT_UPDATE_FIELD", "0A000", Unsupported),
    /// NEW
    CannotUpdatePartitionColumns = ("CANNOT_UPDATE_PARTITION_COLUMNS", "42000", Invalid),
    /// NEW
    CannotUpCastDatatype = ("CANNOT_UP_CAST_DATATYPE", "42846", Invalid),
    /// NEW
    CannotUseKryo = ("CANNOT_USE_KRYO", "22KD3", Execution),
    /// NEW
    CannotUseMultiAliasesInWatermarkClause = ("CANNOT_USE_MULTI_ALIASES_IN_WATERMARK_CLAUSE", "42000", Invalid),
    /// NEW
    CannotWriteStateStore = ("CANNOT_WRITE_STATE_STORE", "58030", Invalid),
    /// NEW
    CastOverflowInTableInsert = ("CAST_OVERFLOW_IN_TABLE_INSERT", "22003", Execution),
    /// NEW
    CatalogNotFound = ("CATALOG_NOT_FOUND", "42P08", Invalid),
    /// NEW
    CheckpointFileChecksumVerificationFailed = ("CHECKPOINT_FILE_CHECKSUM_VERIFICATION_FAILED", "XX000", Invalid),
    /// NEW
    CheckpointRddBlockIdNotFound = ("CHECKPOINT_RDD_BLOCK_ID_NOT_FOUND", "56000", Invalid),
    /// NEW
    CheckConstraintViolation = ("CHECK_CONSTRAINT_VIOLATION", "23001", Invalid),
    /// NEW
    CircularClassReference = ("CIRCULAR_CLASS_REFERENCE", "42602", Invalid),
    /// NEW
    ClassNotOverrideExpectedMethod = ("CLASS_NOT_OVERRIDE_EXPECTED_METHOD", "38000", Invalid),
    /// NEW
    ClassUnsupportedByMapObjects = ("CLASS_UNSUPPORTED_BY_MAP_OBJECTS", "0A000", Unsupported),
    /// NEW
    ClusteringColumnsMismatch = ("CLUSTERING_COLUMNS_MISMATCH", "42P10", Invalid),
    /// NEW
    ClusteringNotSupported = ("CLUSTERING_NOT_SUPPORTED", "42000", Invalid),
    /// NEW
    CollationInvalidName = ("COLLATION_INVALID_NAME", "42704", Invalid),
    /// NEW
    CollationInvalidProvider = ("COLLATION_INVALID_PROVIDER", "42704", Invalid),
    /// NEW
    CollationMismatch = ("COLLATION_MISMATCH", "42P21", Invalid),
    /// NEW
    CollectionSizeLimitExceeded = ("COLLECTION_SIZE_LIMIT_EXCEEDED", "54000", Invalid),
    /// NEW
    ColumnAliasesNotAllowed = ("COLUMN_ALIASES_NOT_ALLOWED", "42601", Invalid),
    /// NEW
    ColumnArrayElementTypeMismatch = ("COLUMN_ARRAY_ELEMENT_TYPE_MISMATCH", "0A000", Unsupported),
    /// NEW
    ColumnNotDefinedInTable = ("COLUMN_NOT_DEFINED_IN_TABLE", "42703", Invalid),
    /// NEW
    ColumnNotFound = ("COLUMN_NOT_FOUND", "42703", Invalid),
    /// NEW
    ColumnOrdinalOutOfBounds = ("COLUMN_ORDINAL_OUT_OF_BOUNDS", "22003", Execution),
    /// NEW
    ComparatorReturnsNull = ("COMPARATOR_RETURNS_NULL", "22004", Execution),
    /// NEW
    ComplexExpressionUnsupportedInput = ("COMPLEX_EXPRESSION_UNSUPPORTED_INPUT", "42K09", Invalid),
    /// NEW
    ConcurrentQuery = ("CONCURRENT_QUERY", "0A000", Unsupported),
    /// NEW
    ConcurrentStreamLogUpdate = ("CONCURRENT_STREAM_LOG_UPDATE", "40000", Invalid),
    /// NEW
    ConflictingDirectoryStructures = ("CONFLICTING_DIRECTORY_STRUCTURES", "KD009", Invalid),
    /// NEW
    ConflictingPartitionColumnNames = ("CONFLICTING_PARTITION_COLUMN_NAMES", "KD009", Invalid),
    /// NEW
    ConflictingPartitionColumnNameWithReserved = ("CONFLICTING_PARTITION_COLUMN_NAME_WITH_RESERVED", "KD009", Invalid),
    /// NEW
    ConstraintAlreadyExists = ("CONSTRAINT_ALREADY_EXISTS", "42710", Invalid),
    /// NEW
    ConstraintDoesNotExist = ("CONSTRAINT_DOES_NOT_EXIST", "42704", Invalid),
    /// NEW
    ConversionInvalidInput = ("CONVERSION_INVALID_INPUT", "22018", Execution),
    /// NEW
    CorruptedCatalogFunction = ("CORRUPTED_CATALOG_FUNCTION", "0A000", Unsupported),
    /// NEW
    CreatePermanentViewWithoutAlias = ("CREATE_PERMANENT_VIEW_WITHOUT_ALIAS", "0A000", Unsupported),
    /// NEW
    CreateTableColumnDescriptorDuplicate = ("CREATE_TABLE_COLUMN_DESCRIPTOR_DUPLICATE", "42710", Invalid),
    /// NEW
    CyclicFunctionReference = ("CYCLIC_FUNCTION_REFERENCE", "42887", Invalid),
    /// NEW
    DataflowGraphNotFound = ("DATAFLOW_GRAPH_NOT_FOUND", "KD011", Invalid),
    /// NEW
    DatatypeCannotOrder = ("DATATYPE_CANNOT_ORDER", "0A000", Unsupported),
    /// NEW
    DatatypeMissingSize = ("DATATYPE_MISSING_SIZE", "42K01", Invalid),
    /// NEW
    DataSourceAlreadyExists = ("DATA_SOURCE_ALREADY_EXISTS", "42710", Invalid),
    /// NEW
    DataSourceExternalError = ("DATA_SOURCE_EXTERNAL_ERROR", "KD010", Invalid),
    /// NEW
    DataSourceNotExist = ("DATA_SOURCE_NOT_EXIST", "42704", Invalid),
    /// NEW
    DataSourceNotFound = ("DATA_SOURCE_NOT_FOUND", "42K02", Invalid),
    /// NEW
    DataSourceTableSchemaMismatch = ("DATA_SOURCE_TABLE_SCHEMA_MISMATCH", "42K03", Invalid),
    /// NEW
    DatetimeFieldOutOfBounds = ("DATETIME_FIELD_OUT_OF_BOUNDS", "22023", Execution),
    /// NEW
    DecimalPrecisionExceedsMaxPrecision = ("DECIMAL_PRECISION_EXCEEDS_MAX_PRECISION", "22003", Execution),
    /// NEW
    DefaultDatabaseNotExists = ("DEFAULT_DATABASE_NOT_EXISTS", "42704", Invalid),
    /// NEW
    DefaultPlacementInvalid = ("DEFAULT_PLACEMENT_INVALID", "42608", Invalid),
    /// NEW
    DefaultUnsupported = ("DEFAULT_UNSUPPORTED", "42623", Invalid),
    /// NEW
    DefineFlowOnceOptionNotSupported = ("DEFINE_FLOW_ONCE_OPTION_NOT_SUPPORTED", "0A000", Unsupported),
    /// NEW
    DescribeJsonNotExtended = ("DESCRIBE_JSON_NOT_EXTENDED", "0A000", Unsupported),
    /// NEW
    DistinctWindowFunctionUnsupported = ("DISTINCT_WINDOW_FUNCTION_UNSUPPORTED", "0A000", Unsupported),
    /// NEW
    DuplicatedFieldNameInArrowStruct = ("DUPLICATED_FIELD_NAME_IN_ARROW_STRUCT", "42713", Invalid),
    /// NEW
    DuplicatedMetricsName = ("DUPLICATED_METRICS_NAME", "42710", Invalid),
    /// NEW
    DuplicateAssignments = ("DUPLICATE_ASSIGNMENTS", "42701", Invalid),
    /// NEW
    DuplicateClauses = ("DUPLICATE_CLAUSES", "42614", Invalid),
    /// NEW
    DuplicateConditionInScope = ("DUPLICATE_CONDITION_IN_SCOPE", "42734", Invalid),
    /// NEW
    DuplicateExceptionHandler = ("DUPLICATE_EXCEPTION_HANDLER", "42734", Invalid),
    /// NEW
    DuplicateFlowSqlConf = ("DUPLICATE_FLOW_SQL_CONF", "42710", Invalid),
    /// NEW
    DuplicateKey = ("DUPLICATE_KEY", "23505", Invalid),
    /// NEW
    DuplicateRoutineParameterAssignment = ("DUPLICATE_ROUTINE_PARAMETER_ASSIGNMENT", "4274K", Invalid),
    /// NEW
    DuplicateRoutineParameterNames = ("DUPLICATE_ROUTINE_PARAMETER_NAMES", "42734", Invalid),
    /// NEW
    DuplicateRoutineReturnsColumns = ("DUPLICATE_ROUTINE_RETURNS_COLUMNS", "42711", Invalid),
    /// NEW
    DuplicateVariableNameInsideDeclare = ("DUPLICATE_VARIABLE_NAME_INSIDE_DECLARE", "42734", Invalid),
    /// NEW
    EmittingRowsOlderThanWatermarkNotAllowed = ("EMITTING_ROWS_OLDER_THAN_WATERMARK_NOT_ALLOWED", "42815", Invalid),
    /// NEW
    EmptyJsonFieldValue = ("EMPTY_JSON_FIELD_VALUE", "42604", Invalid),
    /// NEW
    EmptySchemaNotSupportedForDatasource = ("EMPTY_SCHEMA_NOT_SUPPORTED_FOR_DATASOURCE", "0A000", Unsupported),
    /// NEW
    EncoderNotFound = ("ENCODER_NOT_FOUND", "42704", Invalid),
    /// NEW
    EndLabelWithoutBeginLabel = ("END_LABEL_WITHOUT_BEGIN_LABEL", "42K0L", Invalid),
    /// NEW
    ErrorReadingAvroUnknownFingerprint = ("ERROR_READING_AVRO_UNKNOWN_FINGERPRINT", "KD00B", Invalid),
    /// NEW
    EventTimeIsNotOnTimestampType = ("EVENT_TIME_IS_NOT_ON_TIMESTAMP_TYPE", "42K09", Invalid),
    /// NEW
    ExceedLimitLength = ("EXCEED_LIMIT_LENGTH", "54006", Invalid),
    /// NEW
    ExceptNestedColumnInvalidType = ("EXCEPT_NESTED_COLUMN_INVALID_TYPE", "428H2", Invalid),
    /// NEW
    ExceptOverlappingColumns = ("EXCEPT_OVERLAPPING_COLUMNS", "42702", Invalid),
    /// NEW
    ExecImmediateDuplicateArgumentAliases = ("EXEC_IMMEDIATE_DUPLICATE_ARGUMENT_ALIASES", "42701", Invalid),
    /// NEW
    ExpectPermanentViewNotTemp = ("EXPECT_PERMANENT_VIEW_NOT_TEMP", "42809", Invalid),
    /// NEW
    ExpectTableNotView = ("EXPECT_TABLE_NOT_VIEW", "42809", Invalid),
    /// NEW
    ExpectViewNotTable = ("EXPECT_VIEW_NOT_TABLE", "42809", Invalid),
    /// NEW
    ExpressionDecodingFailed = ("EXPRESSION_DECODING_FAILED", "42846", Invalid),
    /// NEW
    ExpressionEncodingFailed = ("EXPRESSION_ENCODING_FAILED", "42846", Invalid),
    /// NEW
    ExpressionTranslationToV2IsNotSupported = ("EXPRESSION_TRANSLATION_TO_V2_IS_NOT_SUPPORTED", "0A000", Unsupported),
    /// NEW
    ExpressionTypeIsNotOrderable = ("EXPRESSION_TYPE_IS_NOT_ORDERABLE", "42822", Invalid),
    /// NEW
    FailedExecuteUdf = ("FAILED_EXECUTE_UDF", "39000", Invalid),
    /// NEW
    FailedFunctionCall = ("FAILED_FUNCTION_CALL", "38000", Invalid),
    /// NEW
    FailedParseStructType = ("FAILED_PARSE_STRUCT_TYPE", "22018", Execution),
    /// NEW
    FailedReadFile = ("FAILED_READ_FILE", "KD001", Invalid),
    /// NEW
    FailedRegisterClassWithKryo = ("FAILED_REGISTER_CLASS_WITH_KRYO", "KD000", Invalid),
    /// NEW
    FailedRenamePath = ("FAILED_RENAME_PATH", "42K04", Invalid),
    /// NEW
    FailedRenameTempFile = ("FAILED_RENAME_TEMP_FILE", "58030", Invalid),
    /// NEW
    FailedRowToJson = ("FAILED_ROW_TO_JSON", "2203G", Execution),
    /// NEW
    FailedToCreatePlanForDirectQuery = ("FAILED_TO_CREATE_PLAN_FOR_DIRECT_QUERY", "58030", Invalid),
    /// NEW
    FailedToLoadRoutine = ("FAILED_TO_LOAD_ROUTINE", "38000", Invalid),
    /// NEW
    FailedToParseTooComplex = ("FAILED_TO_PARSE_TOO_COMPLEX", "54001", Invalid),
    /// NEW
    FeatureNotEnabled = ("FEATURE_NOT_ENABLED", "56038", Invalid),
    /// NEW
    FieldAlreadyExists = ("FIELD_ALREADY_EXISTS", "42710", Invalid),
    /// NEW
    FlatmapgroupswithstateUserFunctionError = ("FLATMAPGROUPSWITHSTATE_USER_FUNCTION_ERROR", "39000", Invalid),
    /// NEW
    ForbiddenOperation = ("FORBIDDEN_OPERATION", "42809", Invalid),
    /// NEW
    ForeachBatchUserFunctionError = ("FOREACH_BATCH_USER_FUNCTION_ERROR", "39000", Invalid),
    /// NEW
    ForeachUserFunctionError = ("FOREACH_USER_FUNCTION_ERROR", "39000", Invalid),
    /// NEW
    GeneratedColumnWithDefaultValue = ("GENERATED_COLUMN_WITH_DEFAULT_VALUE", "42623", Invalid),
    /// NEW
    GeoEncoderSridMismatchError = ("GEO_ENCODER_SRID_MISMATCH_ERROR", "42K09", Invalid),
    /// NEW
    GetTablesByTypeUnsupportedByHiveVersion = ("GET_TABLES_BY_TYPE_UNSUPPORTED_BY_HIVE_VERSION", "56038", Invalid),
    /// NEW
    GraphiteSinkInvalidProtocol = ("GRAPHITE_SINK_INVALID_PROTOCOL", "KD000", Invalid),
    /// NEW
    GraphiteSinkPropertyMissing = ("GRAPHITE_SINK_PROPERTY_MISSING", "KD000", Invalid),
    /// NEW
    GroupingColumnMismatch = ("GROUPING_COLUMN_MISMATCH", "42803", Invalid),
    /// NEW
    GroupingIdColumnMismatch = ("GROUPING_ID_COLUMN_MISMATCH", "42803", Invalid),
    /// NEW
    GroupingSizeLimitExceeded = ("GROUPING_SIZE_LIMIT_EXCEEDED", "54000", Invalid),
    /// NEW
    GroupByPosAggregate = ("GROUP_BY_POS_AGGREGATE", "42903", Invalid),
    /// NEW
    GroupExpressionTypeIsNotOrderable = ("GROUP_EXPRESSION_TYPE_IS_NOT_ORDERABLE", "42822", Invalid),
    /// NEW
    HintUnsupportedForJdbcDialect = ("HINT_UNSUPPORTED_FOR_JDBC_DIALECT", "42822", Invalid),
    /// NEW
    HllInvalidInputSketchBuffer = ("HLL_INVALID_INPUT_SKETCH_BUFFER", "22546", Execution),
    /// NEW
    HllInvalidLgK = ("HLL_INVALID_LG_K", "22546", Execution),
    /// NEW
    HllKMustBeConstant = ("HLL_K_MUST_BE_CONSTANT", "42K0E", Invalid),
    /// NEW
    HllUnionDifferentLgK = ("HLL_UNION_DIFFERENT_LG_K", "22000", Execution),
    /// NEW
    HybridAnalyzerException = ("HYBRID_ANALYZER_EXCEPTION", "XX000", Invalid),
    /// NEW
    IdentifierTooManyNameParts = ("IDENTIFIER_TOO_MANY_NAME_PARTS", "42601", Invalid),
    /// NEW
    IdentityColumnsDuplicatedSequenceGeneratorOption = ("IDENTITY_COLUMNS_DUPLICATED_SEQUENCE_GENERATOR_OPTION", "42601", Invalid),
    /// NEW
    IdentityColumnsIllegalStep = ("IDENTITY_COLUMNS_ILLEGAL_STEP", "42611", Invalid),
    /// NEW
    IdentityColumnsUnsupportedDataType = ("IDENTITY_COLUMNS_UNSUPPORTED_DATA_TYPE", "428H2", Invalid),
    /// NEW
    IdentityColumnWithDefaultValue = ("IDENTITY_COLUMN_WITH_DEFAULT_VALUE", "42623", Invalid),
    /// NEW
    IllegalDayOfWeek = ("ILLEGAL_DAY_OF_WEEK", "22009", Execution),
    /// NEW
    IllegalStateStoreValue = ("ILLEGAL_STATE_STORE_VALUE", "42601", Invalid),
    /// NEW
    IncomparablePivotColumn = ("INCOMPARABLE_PIVOT_COLUMN", "42818", Invalid),
    /// NEW
    IncompatibleBatchViewRead = ("INCOMPATIBLE_BATCH_VIEW_READ", "42000", Invalid),
    /// NEW
    IncompatibleColumnChangesAfterViewWithPlanCreation = ("INCOMPATIBLE_COLUMN_CHANGES_AFTER_VIEW_WITH_PLAN_CREATION", "51024", Invalid),
    /// NEW
    IncompatibleColumnType = ("INCOMPATIBLE_COLUMN_TYPE", "42825", Invalid),
    /// NEW
    IncompatibleDatasourceRegister = ("INCOMPATIBLE_DATASOURCE_REGISTER", "56038", Invalid),
    /// NEW
    IncompatibleDataForTable = ("INCOMPATIBLE_DATA_FOR_TABLE", "KD000", Invalid),
    /// NEW
    IncompatibleJoinTypes = ("INCOMPATIBLE_JOIN_TYPES", "42613", Invalid),
    /// NEW
    IncompatibleStreamingViewRead = ("INCOMPATIBLE_STREAMING_VIEW_READ", "42000", Invalid),
    /// NEW
    IncompatibleTableChangeAfterAnalysis = ("INCOMPATIBLE_TABLE_CHANGE_AFTER_ANALYSIS", "51024", Invalid),
    /// NEW
    IncompleteTypeDefinition = ("INCOMPLETE_TYPE_DEFINITION", "42K01", Invalid),
    /// NEW
    InconsistentBehaviorCrossVersion = ("INCONSISTENT_BEHAVIOR_CROSS_VERSION", "42K0B", Invalid),
    /// NEW
    IncorrectRampUpRate = ("INCORRECT_RAMP_UP_RATE", "22003", Execution),
    /// NEW
    IndeterminateCollation = ("INDETERMINATE_COLLATION", "42P22", Invalid),
    /// NEW
    IndeterminateCollationInExpression = ("INDETERMINATE_COLLATION_IN_EXPRESSION", "42P22", Invalid),
    /// NEW
    IndeterminateCollationInSchema = ("INDETERMINATE_COLLATION_IN_SCHEMA", "42P22", Invalid),
    /// NEW
    IndexAlreadyExists = ("INDEX_ALREADY_EXISTS", "42710", Invalid),
    /// NEW
    IndexNotFound = ("INDEX_NOT_FOUND", "42704", Invalid),
    /// NEW
    InsertPartitionColumnArityMismatch = ("INSERT_PARTITION_COLUMN_ARITY_MISMATCH", "21S01", Execution),
    /// NEW
    InsufficientTableProperty = ("INSUFFICIENT_TABLE_PROPERTY", "XXKUC", Invalid),
    /// NEW
    InternalErrorAttributeNotFound = ("INTERNAL_ERROR_ATTRIBUTE_NOT_FOUND", "XX000", Invalid),
    /// NEW
    InternalErrorBroadcast = ("INTERNAL_ERROR_BROADCAST", "XX000", Invalid),
    /// NEW
    InternalErrorExecutor = ("INTERNAL_ERROR_EXECUTOR", "XX000", Invalid),
    /// NEW
    InternalErrorMemory = ("INTERNAL_ERROR_MEMORY", "XX000", Invalid),
    /// NEW
    InternalErrorMetadataCatalog = ("INTERNAL_ERROR_METADATA_CATALOG", "XX000", Invalid),
    /// NEW
    InternalErrorNetwork = ("INTERNAL_ERROR_NETWORK", "XX000", Invalid),
    /// NEW
    InternalErrorShuffle = ("INTERNAL_ERROR_SHUFFLE", "XX000", Invalid),
    /// NEW
    InternalErrorStorage = ("INTERNAL_ERROR_STORAGE", "XX000", Invalid),
    /// NEW
    InternalErrorTws = ("INTERNAL_ERROR_TWS", "XX000", Invalid),
    /// NEW
    IntervalArithmeticOverflow = ("INTERVAL_ARITHMETIC_OVERFLOW", "22015", Execution),
    /// NEW
    IntervalDividedByZero = ("INTERVAL_DIVIDED_BY_ZERO", "22012", Execution),
    /// NEW
    InvalidAggregateFilter = ("INVALID_AGGREGATE_FILTER", "42903", Invalid),
    /// NEW
    InvalidAgnosticEncoder = ("INVALID_AGNOSTIC_ENCODER", "42001", Invalid),
    /// NEW
    InvalidArtifactPath = ("INVALID_ARTIFACT_PATH", "22023", Execution),
    /// NEW
    InvalidAttributeNameSyntax = ("INVALID_ATTRIBUTE_NAME_SYNTAX", "42601", Invalid),
    /// NEW
    InvalidBitmapPosition = ("INVALID_BITMAP_POSITION", "22003", Execution),
    /// NEW
    InvalidBooleanStatement = ("INVALID_BOOLEAN_STATEMENT", "22546", Execution),
    /// NEW
    InvalidBoundary = ("INVALID_BOUNDARY", "22003", Execution),
    /// NEW
    InvalidBucketColumnDataType = ("INVALID_BUCKET_COLUMN_DATA_TYPE", "42601", Invalid),
    /// NEW
    InvalidBucketCount = ("INVALID_BUCKET_COUNT", "22003", Execution),
    /// NEW
    InvalidBucketFile = ("INVALID_BUCKET_FILE", "58030", Invalid),
    /// NEW
    InvalidByteString = ("INVALID_BYTE_STRING", "22P03", Execution),
    /// NEW
    InvalidCloneSessionRequest = ("INVALID_CLONE_SESSION_REQUEST", "42K04", Invalid),
    /// NEW
    InvalidColumnNameAsPath = ("INVALID_COLUMN_NAME_AS_PATH", "46121", Invalid),
    /// NEW
    InvalidColumnOrFieldDataType = ("INVALID_COLUMN_OR_FIELD_DATA_TYPE", "42000", Invalid),
    /// NEW
    InvalidConstraintCharacteristics = ("INVALID_CONSTRAINT_CHARACTERISTICS", "42613", Invalid),
    /// NEW
    InvalidCorruptRecordType = ("INVALID_CORRUPT_RECORD_TYPE", "42804", Invalid),
    /// NEW
    InvalidCursor = ("INVALID_CURSOR", "HY109", Invalid),
    /// NEW
    InvalidDefaultValue = ("INVALID_DEFAULT_VALUE", "42623", Invalid),
    /// NEW
    InvalidDelimiterValue = ("INVALID_DELIMITER_VALUE", "42602", Invalid),
    /// NEW
    InvalidDriverMemory = ("INVALID_DRIVER_MEMORY", "F0000", Invalid),
    /// NEW
    InvalidEmptyLocation = ("INVALID_EMPTY_LOCATION", "42K05", Invalid),
    /// NEW
    InvalidErrorConditionDeclaration = ("INVALID_ERROR_CONDITION_DECLARATION", "42K0R", Invalid),
    /// NEW
    InvalidEsc = ("INVALID_ESC", "42604", Invalid),
    /// NEW
    InvalidEscapeChar = ("INVALID_ESCAPE_CHAR", "42604", Invalid),
    /// NEW
    InvalidExecutorMemory = ("INVALID_EXECUTOR_MEMORY", "F0000", Invalid),
    /// NEW
    InvalidExpressionEncoder = ("INVALID_EXPRESSION_ENCODER", "42001", Invalid),
    /// NEW
    InvalidExprTypeForQueryExecuteImmediate = ("INVALID_EXPR_TYPE_FOR_QUERY_EXECUTE_IMMEDIATE", "42K09", Invalid),
    /// NEW
    InvalidExternalType = ("INVALID_EXTERNAL_TYPE", "42K0N", Invalid),
    /// NEW
    InvalidExtractBaseFieldType = ("INVALID_EXTRACT_BASE_FIELD_TYPE", "42000", Invalid),
    /// NEW
    InvalidExtractField = ("INVALID_EXTRACT_FIELD", "42601", Invalid),
    /// NEW
    InvalidExtractFieldType = ("INVALID_EXTRACT_FIELD_TYPE", "42000", Invalid),
    /// NEW
    InvalidFieldName = ("INVALID_FIELD_NAME", "42000", Invalid),
    /// NEW
    InvalidFlowQueryType = ("INVALID_FLOW_QUERY_TYPE", "42000", Invalid),
    /// NEW
    InvalidFormat = ("INVALID_FORMAT", "42601", Invalid),
    /// NEW
    InvalidFractionOfSecond = ("INVALID_FRACTION_OF_SECOND", "22023", Execution),
    /// NEW
    InvalidHandle = ("INVALID_HANDLE", "HY000", Invalid),
    /// NEW
    InvalidHandlerDeclaration = ("INVALID_HANDLER_DECLARATION", "42K0Q", Invalid),
    /// NEW
    InvalidIntervalFormat = ("INVALID_INTERVAL_FORMAT", "22006", Execution),
    /// NEW
    InvalidIntervalWithMicrosecondsAddition = ("INVALID_INTERVAL_WITH_MICROSECONDS_ADDITION", "22006", Execution),
    /// NEW
    InvalidJavaIdentifierAsFieldName = ("INVALID_JAVA_IDENTIFIER_AS_FIELD_NAME", "46121", Invalid),
    /// NEW
    InvalidJoinTypeForJoinwith = ("INVALID_JOIN_TYPE_FOR_JOINWITH", "42613", Invalid),
    /// NEW
    InvalidJsonDataType = ("INVALID_JSON_DATA_TYPE", "2203G", Execution),
    /// NEW
    InvalidJsonDataTypeForCollations = ("INVALID_JSON_DATA_TYPE_FOR_COLLATIONS", "2203G", Execution),
    /// NEW
    InvalidJsonRecordType = ("INVALID_JSON_RECORD_TYPE", "22023", Execution),
    /// NEW
    InvalidJsonRootField = ("INVALID_JSON_ROOT_FIELD", "22032", Execution),
    /// NEW
    InvalidJsonSchemaMapType = ("INVALID_JSON_SCHEMA_MAP_TYPE", "22032", Execution),
    /// NEW
    InvalidKryoSerializerBufferSize = ("INVALID_KRYO_SERIALIZER_BUFFER_SIZE", "F0000", Invalid),
    /// NEW
    InvalidKryoSerializerNoData = ("INVALID_KRYO_SERIALIZER_NO_DATA", "22002", Execution),
    /// NEW
    InvalidLabelUsage = ("INVALID_LABEL_USAGE", "42K0L", Invalid),
    /// NEW
    InvalidLambdaFunctionCall = ("INVALID_LAMBDA_FUNCTION_CALL", "42K0D", Invalid),
    /// NEW
    InvalidLateralJoinType = ("INVALID_LATERAL_JOIN_TYPE", "42613", Invalid),
    /// NEW
    InvalidLogVersion = ("INVALID_LOG_VERSION", "KD002", Invalid),
    /// NEW
    InvalidNameInUseCommand = ("INVALID_NAME_IN_USE_COMMAND", "42000", Invalid),
    /// NEW
    InvalidNonDeterministicExpressions = ("INVALID_NON_DETERMINISTIC_EXPRESSIONS", "42K0E", Invalid),
    /// NEW
    InvalidNumericLiteralRange = ("INVALID_NUMERIC_LITERAL_RANGE", "22003", Execution),
    /// NEW
    InvalidObservedMetrics = ("INVALID_OBSERVED_METRICS", "42K0E", Invalid),
    /// NEW
    InvalidPandasUdfPlacement = ("INVALID_PANDAS_UDF_PLACEMENT", "0A000", Unsupported),
    /// NEW
    InvalidPartitionColumnDataType = ("INVALID_PARTITION_COLUMN_DATA_TYPE", "0A000", Unsupported),
    /// NEW
    InvalidPartitionOperation = ("INVALID_PARTITION_OPERATION", "42601", Invalid),
    /// NEW
    InvalidPartitionValue = ("INVALID_PARTITION_VALUE", "42846", Invalid),
    /// NEW
    InvalidPropertyKey = ("INVALID_PROPERTY_KEY", "42602", Invalid),
    /// NEW
    InvalidPropertyValue = ("INVALID_PROPERTY_VALUE", "42602", Invalid),
    /// NEW
    InvalidQueryMixedQueryParameters = ("INVALID_QUERY_MIXED_QUERY_PARAMETERS", "42613", Invalid),
    /// NEW
    InvalidRecursiveCte = ("INVALID_RECURSIVE_CTE", "42836", Invalid),
    /// NEW
    InvalidRecursiveReference = ("INVALID_RECURSIVE_REFERENCE", "42836", Invalid),
    /// NEW
    InvalidRegexpReplace = ("INVALID_REGEXP_REPLACE", "22023", Execution),
    /// NEW
    InvalidResettableDependency = ("INVALID_RESETTABLE_DEPENDENCY", "42000", Invalid),
    /// NEW
    InvalidResetCommandFormat = ("INVALID_RESET_COMMAND_FORMAT", "42000", Invalid),
    /// NEW
    InvalidSaveMode = ("INVALID_SAVE_MODE", "42000", Invalid),
    /// NEW
    InvalidSchema = ("INVALID_SCHEMA", "42K07", Invalid),
    /// NEW
    InvalidSchemaOrRelationName = ("INVALID_SCHEMA_OR_RELATION_NAME", "42602", Invalid),
    /// NEW
    InvalidSchemaTypeNonStruct = ("INVALID_SCHEMA_TYPE_NON_STRUCT", "42K09", Invalid),
    /// NEW
    InvalidSetSyntax = ("INVALID_SET_SYNTAX", "42000", Invalid),
    /// NEW
    InvalidSingleVariantColumn = ("INVALID_SINGLE_VARIANT_COLUMN", "42613", Invalid),
    /// NEW
    InvalidSparkConfig = ("INVALID_SPARK_CONFIG", "42616", Invalid),
    /// NEW
    InvalidSqlstate = ("INVALID_SQLSTATE", "428B3", Invalid),
    /// NEW
    InvalidSqlArg = ("INVALID_SQL_ARG", "42K08", Invalid),
    /// NEW
    InvalidSqlFunctionDataAccess = ("INVALID_SQL_FUNCTION_DATA_ACCESS", "42K0E", Invalid),
    /// NEW
    InvalidSqlFunctionPlanStructure = ("INVALID_SQL_FUNCTION_PLAN_STRUCTURE", "XXKD0", Invalid),
    /// NEW
    InvalidSqlSyntax = ("INVALID_SQL_SYNTAX", "42000", Invalid),
    /// NEW
    InvalidStatementForExecuteInto = ("INVALID_STATEMENT_FOR_EXECUTE_INTO", "07501", Invalid),
    /// NEW
    InvalidStatementOrClause = ("INVALID_STATEMENT_OR_CLAUSE", "42601", Invalid),
    /// NEW
    InvalidStreamingRealTimeModeTriggerInterval = ("INVALID_STREAMING_REAL_TIME_MODE_TRIGGER_INTERVAL", "22023", Execution),
    /// NEW
    InvalidTimeTravelSpec = ("INVALID_TIME_TRAVEL_SPEC", "42K0E", Invalid),
    /// NEW
    InvalidTimeTravelTimestampExpr = ("INVALID_TIME_TRAVEL_TIMESTAMP_EXPR", "42K0E", Invalid),
    /// NEW
    InvalidTypedLiteral = ("INVALID_TYPED_LITERAL", "42604", Invalid),
    /// NEW
    InvalidUdfImplementation = ("INVALID_UDF_IMPLEMENTATION", "38000", Invalid),
    /// NEW
    InvalidUsageOfStarOrRegex = ("INVALID_USAGE_OF_STAR_OR_REGEX", "42000", Invalid),
    /// NEW
    InvalidUtf8String = ("INVALID_UTF8_STRING", "22029", Execution),
    /// NEW
    InvalidVariableDeclaration = ("INVALID_VARIABLE_DECLARATION", "42K0M", Invalid),
    /// NEW
    InvalidVariantFromParquet = ("INVALID_VARIANT_FROM_PARQUET", "22023", Execution),
    /// NEW
    InvalidVariantShreddingSchema = ("INVALID_VARIANT_SHREDDING_SCHEMA", "22023", Execution),
    /// NEW
    InvalidWindowSpecForAggregationFunc = ("INVALID_WINDOW_SPEC_FOR_AGGREGATION_FUNC", "42601", Invalid),
    /// NEW
    InvalidWithinGroupExpression = ("INVALID_WITHIN_GROUP_EXPRESSION", "42K0K", Invalid),
    /// NEW
    InvalidWriterCommitMessage = ("INVALID_WRITER_COMMIT_MESSAGE", "42KDE", Invalid),
    /// NEW
    InvalidWriteDistribution = ("INVALID_WRITE_DISTRIBUTION", "42000", Invalid),
    /// NEW
    JoinConditionIsNotBooleanType = ("JOIN_CONDITION_IS_NOT_BOOLEAN_TYPE", "42K0E", Invalid),
    /// NEW
    KllInvalidInputSketchBuffer = ("KLL_INVALID_INPUT_SKETCH_BUFFER", "22000", Execution),
    /// NEW
    KllSketchInvalidQuantileRange = ("KLL_SKETCH_INVALID_QUANTILE_RANGE", "22003", Execution),
    /// NEW
    KllSketchKMustBeConstant = ("KLL_SKETCH_K_MUST_BE_CONSTANT", "42K0E", Invalid),
    /// NEW
    KllSketchKOutOfRange = ("KLL_SKETCH_K_OUT_OF_RANGE", "22003", Execution),
    /// NEW
    KryoBufferOverflow = ("KRYO_BUFFER_OVERFLOW", "54006", Invalid),
    /// NEW
    LabelsMismatch = ("LABELS_MISMATCH", "42K0L", Invalid),
    /// NEW
    LabelOrForVariableAlreadyExists = ("LABEL_OR_FOR_VARIABLE_ALREADY_EXISTS", "42K0L", Invalid),
    /// NEW
    LabelOrForVariableNameForbidden = ("LABEL_OR_FOR_VARIABLE_NAME_FORBIDDEN", "42K0L", Invalid),
    /// NEW
    LateralJoinWithArrowUdtfUnsupported = ("LATERAL_JOIN_WITH_ARROW_UDTF_UNSUPPORTED", "0A000", Unsupported),
    /// NEW
    LoadDataPathNotExists = ("LOAD_DATA_PATH_NOT_EXISTS", "42K03", Invalid),
    /// NEW
    LocalMustWithSchemaFile = ("LOCAL_MUST_WITH_SCHEMA_FILE", "42601", Invalid),
    /// NEW
    LocationAlreadyExists = ("LOCATION_ALREADY_EXISTS", "42710", Invalid),
    /// NEW
    MalformedCharacterCoding = ("MALFORMED_CHARACTER_CODING", "22000", Execution),
    /// NEW
    MalformedCsvRecord = ("MALFORMED_CSV_RECORD", "KD000", Invalid),
    /// NEW
    MalformedLogFile = ("MALFORMED_LOG_FILE", "KD002", Invalid),
    /// NEW
    MalformedProtobufMessage = ("MALFORMED_PROTOBUF_MESSAGE", "XX000", Invalid),
    /// NEW
    MalformedStateInRatePerMicroBatchSource = ("MALFORMED_STATE_IN_RATE_PER_MICRO_BATCH_SOURCE", "22000", Execution),
    /// NEW
    MalformedVariant = ("MALFORMED_VARIANT", "22023", Execution),
    /// NEW
    MergeCardinalityViolation = ("MERGE_CARDINALITY_VIOLATION", "23K01", Invalid),
    /// NEW
    MergeWithoutWhen = ("MERGE_WITHOUT_WHEN", "42601", Invalid),
    /// NEW
    MissingAttributes = ("MISSING_ATTRIBUTES", "XX000", Invalid),
    /// NEW
    MissingCatalogAbility = ("MISSING_CATALOG_ABILITY", "0A000", Unsupported),
    /// NEW
    MissingDatabaseForV1SessionCatalog = ("MISSING_DATABASE_FOR_V1_SESSION_CATALOG", "3F000", Invalid),
    /// NEW
    MissingGroupBy = ("MISSING_GROUP_BY", "42803", Invalid),
    /// NEW
    MissingTimeoutConfiguration = ("MISSING_TIMEOUT_CONFIGURATION", "HY000", Invalid),
    /// NEW
    MultipartFlowNameNotSupported = ("MULTIPART_FLOW_NAME_NOT_SUPPORTED", "0A000", Unsupported),
    /// NEW
    MultiplePrimaryKeys = ("MULTIPLE_PRIMARY_KEYS", "42P16", Invalid),
    /// NEW
    MultipleQueryResultClausesWithPipeOperators = ("MULTIPLE_QUERY_RESULT_CLAUSES_WITH_PIPE_OPERATORS", "42000", Invalid),
    /// NEW
    MultipleTimeTravelSpec = ("MULTIPLE_TIME_TRAVEL_SPEC", "42K0E", Invalid),
    /// NEW
    MultipleXmlDataSource = ("MULTIPLE_XML_DATA_SOURCE", "42710", Invalid),
    /// NEW
    MultiAliasWithoutGenerator = ("MULTI_ALIAS_WITHOUT_GENERATOR", "42K0E", Invalid),
    /// NEW
    MultiSourcesUnsupportedForExpression = ("MULTI_SOURCES_UNSUPPORTED_FOR_EXPRESSION", "42K0E", Invalid),
    /// NEW
    MultiUdfInterfaceError = ("MULTI_UDF_INTERFACE_ERROR", "0A000", Unsupported),
    /// NEW
    NamedParametersNotSupported = ("NAMED_PARAMETERS_NOT_SUPPORTED", "4274K", Invalid),
    /// NEW
    NamedParameterSupportDisabled = ("NAMED_PARAMETER_SUPPORT_DISABLED", "0A000", Unsupported),
    /// NEW
    NegativeScaleDisallowed = ("NEGATIVE_SCALE_DISALLOWED", "0A000", Unsupported),
    /// NEW
    NegativeValuesInFrequencyExpression = ("NEGATIVE_VALUES_IN_FREQUENCY_EXPRESSION", "22003", Execution),
    /// NEW
    NestedExecuteImmediate = ("NESTED_EXECUTE_IMMEDIATE", "07501", Invalid),
    /// NEW
    NewCheckConstraintViolation = ("NEW_CHECK_CONSTRAINT_VIOLATION", "23512", Invalid),
    /// NEW
    NonexistentFieldNameInList = ("NONEXISTENT_FIELD_NAME_IN_LIST", "HV091", Invalid),
    /// NEW
    NonDeterministicCheckConstraint = ("NON_DETERMINISTIC_CHECK_CONSTRAINT", "42621", Invalid),
    /// NEW
    NonFoldableArgument = ("NON_FOLDABLE_ARGUMENT", "42K08", Invalid),
    /// NEW
    NonLastMatchedClauseOmitCondition = ("NON_LAST_MATCHED_CLAUSE_OMIT_CONDITION", "42613", Invalid),
    /// NEW
    NonLastNotMatchedBySourceClauseOmitCondition = ("NON_LAST_NOT_MATCHED_BY_SOURCE_CLAUSE_OMIT_CONDITION", "42613", Invalid),
    /// NEW
    NonLastNotMatchedByTargetClauseOmitCondition = ("NON_LAST_NOT_MATCHED_BY_TARGET_CLAUSE_OMIT_CONDITION", "42613", Invalid),
    /// NEW
    NonLiteralPivotValues = ("NON_LITERAL_PIVOT_VALUES", "42K08", Invalid),
    /// NEW
    NonPartitionColumn = ("NON_PARTITION_COLUMN", "42000", Invalid),
    /// NEW
    NonTimeWindowNotSupportedInStreaming = ("NON_TIME_WINDOW_NOT_SUPPORTED_IN_STREAMING", "42KDE", Invalid),
    /// NEW
    NotAllowedInFrom = ("NOT_ALLOWED_IN_FROM", "42601", Invalid),
    /// NEW
    NotAllowedInPipeOperatorWhere = ("NOT_ALLOWED_IN_PIPE_OPERATOR_WHERE", "42601", Invalid),
    /// NEW
    NotAConstantString = ("NOT_A_CONSTANT_STRING", "42601", Invalid),
    /// NEW
    NotAPartitionedTable = ("NOT_A_PARTITIONED_TABLE", "42809", Invalid),
    /// NEW
    NotAScalarFunction = ("NOT_A_SCALAR_FUNCTION", "42887", Invalid),
    /// NEW
    NotATableFunction = ("NOT_A_TABLE_FUNCTION", "42887", Invalid),
    /// NEW
    NotNullAssertViolation = ("NOT_NULL_ASSERT_VIOLATION", "42000", Invalid),
    /// NEW
    NotNullConstraintViolation = ("NOT_NULL_CONSTRAINT_VIOLATION", "42000", Invalid),
    /// NEW
    NotSupportedChangeColumn = ("NOT_SUPPORTED_CHANGE_COLUMN", "0A000", Unsupported),
    /// NEW
    NotSupportedChangeSameColumn = ("NOT_SUPPORTED_CHANGE_SAME_COLUMN", "0A000", Unsupported),
    /// NEW
    NotSupportedCommandForV2Table = ("NOT_SUPPORTED_COMMAND_FOR_V2_TABLE", "0A000", Unsupported),
    /// NEW
    NotSupportedCommandWithoutHiveSupport = ("NOT_SUPPORTED_COMMAND_WITHOUT_HIVE_SUPPORT", "0A000", Unsupported),
    /// NEW
    NotSupportedInJdbcCatalog = ("NOT_SUPPORTED_IN_JDBC_CATALOG", "0A000", Unsupported),
    /// NEW
    NotUnresolvedEncoder = ("NOT_UNRESOLVED_ENCODER", "42601", Invalid),
    /// NEW
    NoDefaultColumnValueAvailable = ("NO_DEFAULT_COLUMN_VALUE_AVAILABLE", "42608", Invalid),
    /// NEW
    NoHandlerForUdaf = ("NO_HANDLER_FOR_UDAF", "42000", Invalid),
    /// NEW
    NoMergeActionSpecified = ("NO_MERGE_ACTION_SPECIFIED", "42K0E", Invalid),
    /// NEW
    NoSqlTypeInProtobufSchema = ("NO_SQL_TYPE_IN_PROTOBUF_SCHEMA", "42S22", Invalid),
    /// NEW
    NoUdfInterface = ("NO_UDF_INTERFACE", "38000", Invalid),
    /// NEW
    NullableColumnOrField = ("NULLABLE_COLUMN_OR_FIELD", "42000", Invalid),
    /// NEW
    NullableRowIdAttributes = ("NULLABLE_ROW_ID_ATTRIBUTES", "42000", Invalid),
    /// NEW
    NullDataSourceOption = ("NULL_DATA_SOURCE_OPTION", "22024", Execution),
    /// NEW
    NullQueryStringExecuteImmediate = ("NULL_QUERY_STRING_EXECUTE_IMMEDIATE", "22004", Execution),
    /// NEW
    NumericOutOfSupportedRange = ("NUMERIC_OUT_OF_SUPPORTED_RANGE", "22003", Execution),
    /// NEW
    NumTableValueAliasesMismatch = ("NUM_TABLE_VALUE_ALIASES_MISMATCH", "42826", Invalid),
    /// NEW
    OperationCanceled = ("OPERATION_CANCELED", "HY008", Invalid),
    /// NEW
    ParquetConversionFailure = ("PARQUET_CONVERSION_FAILURE", "42846", Invalid),
    /// NEW
    ParquetFieldRequestedMoreThanOnce = ("PARQUET_FIELD_REQUESTED_MORE_THAN_ONCE", "KD000", Invalid),
    /// NEW
    ParquetTypeIllegal = ("PARQUET_TYPE_ILLEGAL", "42846", Invalid),
    /// NEW
    ParquetTypeNotRecognized = ("PARQUET_TYPE_NOT_RECOGNIZED", "42846", Invalid),
    /// NEW
    ParquetTypeNotSupported = ("PARQUET_TYPE_NOT_SUPPORTED", "42846", Invalid),
    /// NEW
    ParseEmptyStatement = ("PARSE_EMPTY_STATEMENT", "42617", Invalid),
    /// NEW
    ParseModeUnsupported = ("PARSE_MODE_UNSUPPORTED", "42601", Invalid),
    /// NEW
    PartitionsAlreadyExist = ("PARTITIONS_ALREADY_EXIST", "428FT", Invalid),
    /// NEW
    PartitionsNotFound = ("PARTITIONS_NOT_FOUND", "428FT", Invalid),
    /// NEW
    PartitionColumnNotFoundInSchema = ("PARTITION_COLUMN_NOT_FOUND_IN_SCHEMA", "42000", Invalid),
    /// NEW
    PartitionTransformExpressionNotInPartitionedBy = ("PARTITION_TRANSFORM_EXPRESSION_NOT_IN_PARTITIONED_BY", "42S23", Invalid),
    /// NEW
    PathAlreadyExists = ("PATH_ALREADY_EXISTS", "42K04", Invalid),
    /// NEW
    PipeOperatorAggregateExpressionContainsNoAggregateFunction = ("PIPE_OPERATOR_AGGREGATE_EXPRESSION_CONTAINS_NO_AGGREGATE_FUNCTION", "0A000", Unsupported),
    /// NEW
    PipeOperatorContainsAggregateFunction = ("PIPE_OPERATOR_CONTAINS_AGGREGATE_FUNCTION", "0A000", Unsupported),
    /// NEW
    PivotValueDataTypeMismatch = ("PIVOT_VALUE_DATA_TYPE_MISMATCH", "42K09", Invalid),
    /// NEW
    PlanValidationFailedRuleExecutor = ("PLAN_VALIDATION_FAILED_RULE_EXECUTOR", "XXKD0", Invalid),
    /// NEW
    PlanValidationFailedRuleInBatch = ("PLAN_VALIDATION_FAILED_RULE_IN_BATCH", "XXKD0", Invalid),
    /// NEW
    PointerArrayOutOfMemory = ("POINTER_ARRAY_OUT_OF_MEMORY", "82002", Invalid),
    /// NEW
    RecursionLevelLimitExceeded = ("RECURSION_LEVEL_LIMIT_EXCEEDED", "42836", Invalid),
    /// NEW
    RecursionRowLimitExceeded = ("RECURSION_ROW_LIMIT_EXCEEDED", "42836", Invalid),
    /// NEW
    RecursiveCteInLegacyMode = ("RECURSIVE_CTE_IN_LEGACY_MODE", "42836", Invalid),
    /// NEW
    RecursiveCteWithLegacyInlineFlag = ("RECURSIVE_CTE_WITH_LEGACY_INLINE_FLAG", "42836", Invalid),
    /// NEW
    RecursiveProtobufSchema = ("RECURSIVE_PROTOBUF_SCHEMA", "42K0G", Invalid),
    /// NEW
    RefDefaultValueIsNotAllowedInPartition = ("REF_DEFAULT_VALUE_IS_NOT_ALLOWED_IN_PARTITION", "42601", Invalid),
    /// NEW
    RemainderByZero = ("REMAINDER_BY_ZERO", "22012", Execution),
    /// NEW
    RenameSrcPathNotFound = ("RENAME_SRC_PATH_NOT_FOUND", "42K03", Invalid),
    /// NEW
    RepeatedClause = ("REPEATED_CLAUSE", "42614", Invalid),
    /// NEW
    RequiredParameterNotFound = ("REQUIRED_PARAMETER_NOT_FOUND", "4274K", Invalid),
    /// NEW
    RequiresExplicitNameInWatermarkClause = ("REQUIRES_EXPLICIT_NAME_IN_WATERMARK_CLAUSE", "42000", Invalid),
    /// NEW
    RequiresSinglePartNamespace = ("REQUIRES_SINGLE_PART_NAMESPACE", "42K05", Invalid),
    /// NEW
    RoutineAlreadyExists = ("ROUTINE_ALREADY_EXISTS", "42723", Invalid),
    /// NEW
    RoutineNotFound = ("ROUTINE_NOT_FOUND", "42883", Invalid),
    /// NEW
    RowSubqueryTooManyRows = ("ROW_SUBQUERY_TOO_MANY_ROWS", "21000", Execution),
    /// NEW
    RowValueIsNull = ("ROW_VALUE_IS_NULL", "22023", Execution),
    /// NEW
    RuleIdNotFound = ("RULE_ID_NOT_FOUND", "22023", Execution),
    /// NEW
    RunEmptyPipeline = ("RUN_EMPTY_PIPELINE", "42617", Invalid),
    /// NEW
    ScalarFunctionNotCompatible = ("SCALAR_FUNCTION_NOT_COMPATIBLE", "42K0O", Invalid),
    /// NEW
    ScalarFunctionNotFullyImplemented = ("SCALAR_FUNCTION_NOT_FULLY_IMPLEMENTED", "42K0P", Invalid),
    /// NEW
    ScalarSubqueryIsInGroupByOrAggregateFunction = ("SCALAR_SUBQUERY_IS_IN_GROUP_BY_OR_AGGREGATE_FUNCTION", "0A000", Unsupported),
    /// NEW
    SecondFunctionArgumentNotInteger = ("SECOND_FUNCTION_ARGUMENT_NOT_INTEGER", "22023", Execution),
    /// NEW
    SeedExpressionIsUnfoldable = ("SEED_EXPRESSION_IS_UNFOLDABLE", "42K08", Invalid),
    /// NEW
    ShowColumnsWithConflictNamespace = ("SHOW_COLUMNS_WITH_CONFLICT_NAMESPACE", "42K05", Invalid),
    /// NEW
    SortByWithoutBucketing = ("SORT_BY_WITHOUT_BUCKETING", "42601", Invalid),
    /// NEW
    SparkJobCancelled = ("SPARK_JOB_CANCELLED", "XXKDA", Invalid),
    /// NEW
    SpecifyBucketingIsNotAllowed = ("SPECIFY_BUCKETING_IS_NOT_ALLOWED", "42601", Invalid),
    /// NEW
    SpecifyClusterByWithBucketingIsNotAllowed = ("SPECIFY_CLUSTER_BY_WITH_BUCKETING_IS_NOT_ALLOWED", "42908", Invalid),
    /// NEW
    SpecifyClusterByWithPartitionedByIsNotAllowed = ("SPECIFY_CLUSTER_BY_WITH_PARTITIONED_BY_IS_NOT_ALLOWED", "42908", Invalid),
    /// NEW
    SpecifyPartitionIsNotAllowed = ("SPECIFY_PARTITION_IS_NOT_ALLOWED", "42601", Invalid),
    /// NEW
    SpillOutOfMemory = ("SPILL_OUT_OF_MEMORY", "82003", Invalid),
    /// NEW
    SqlScriptInExecuteImmediate = ("SQL_SCRIPT_IN_EXECUTE_IMMEDIATE", "07501", Invalid),
    /// NEW
    StageMaterializationMultipleFailures = ("STAGE_MATERIALIZATION_MULTIPLE_FAILURES", "XX000", Invalid),
    /// NEW
    StarGroupByPos = ("STAR_GROUP_BY_POS", "0A000", Unsupported),
    /// NEW
    StaticPartitionColumnInInsertColumnList = ("STATIC_PARTITION_COLUMN_IN_INSERT_COLUMN_LIST", "42713", Invalid),
    /// NEW
    StructArrayLengthMismatch = ("STRUCT_ARRAY_LENGTH_MISMATCH", "2201E", Execution),
    /// NEW
    StInvalidAlgorithmValue = ("ST_INVALID_ALGORITHM_VALUE", "22023", Execution),
    /// NEW
    StInvalidCrsValue = ("ST_INVALID_CRS_VALUE", "22023", Execution),
    /// NEW
    StInvalidSridValue = ("ST_INVALID_SRID_VALUE", "22023", Execution),
    /// NEW
    SumOfLimitAndOffsetExceedsMaxInt = ("SUM_OF_LIMIT_AND_OFFSET_EXCEEDS_MAX_INT", "22003", Execution),
    /// NEW
    SyntaxDiscontinued = ("SYNTAX_DISCONTINUED", "42601", Invalid),
    /// NEW
    TableValuedArgumentsNotYetImplementedForSqlFunctions = ("TABLE_VALUED_ARGUMENTS_NOT_YET_IMPLEMENTED_FOR_SQL_FUNCTIONS", "0A000", Unsupported),
    /// NEW
    TableValuedFunctionFailedToAnalyzeInPython = ("TABLE_VALUED_FUNCTION_FAILED_TO_ANALYZE_IN_PYTHON", "38000", Invalid),
    /// NEW
    TableValuedFunctionRequiredMetadataIncompatibleWithCall = ("TABLE_VALUED_FUNCTION_REQUIRED_METADATA_INCOMPATIBLE_WITH_CALL", "22023", Execution),
    /// NEW
    TableValuedFunctionRequiredMetadataInvalid = ("TABLE_VALUED_FUNCTION_REQUIRED_METADATA_INVALID", "22023", Execution),
    /// NEW
    TableValuedFunctionTooManyTableArguments = ("TABLE_VALUED_FUNCTION_TOO_MANY_TABLE_ARGUMENTS", "54023", Invalid),
    /// NEW
    TaskWriteFailed = ("TASK_WRITE_FAILED", "58030", Invalid),
    /// NEW
    TempTableOrViewAlreadyExists = ("TEMP_TABLE_OR_VIEW_ALREADY_EXISTS", "42P07", Invalid),
    /// NEW
    TempViewNameTooManyNameParts = ("TEMP_VIEW_NAME_TOO_MANY_NAME_PARTS", "428EK", Invalid),
    /// NEW
    ThetaInvalidInputSketchBuffer = ("THETA_INVALID_INPUT_SKETCH_BUFFER", "22546", Execution),
    /// NEW
    ThetaInvalidLgNomEntries = ("THETA_INVALID_LG_NOM_ENTRIES", "22546", Execution),
    /// NEW
    ThetaLgNomEntriesMustBeConstant = ("THETA_LG_NOM_ENTRIES_MUST_BE_CONSTANT", "42K0E", Invalid),
    /// NEW
    TrailingCommaInSelect = ("TRAILING_COMMA_IN_SELECT", "42601", Invalid),
    /// NEW
    TransposeExceedRowLimit = ("TRANSPOSE_EXCEED_ROW_LIMIT", "54006", Invalid),
    /// NEW
    TransposeInvalidIndexColumn = ("TRANSPOSE_INVALID_INDEX_COLUMN", "42804", Invalid),
    /// NEW
    TransposeNoLeastCommonType = ("TRANSPOSE_NO_LEAST_COMMON_TYPE", "42K09", Invalid),
    /// NEW
    TupleIsEmpty = ("TUPLE_IS_EMPTY", "22004", Execution),
    /// NEW
    TupleSizeExceedsLimit = ("TUPLE_SIZE_EXCEEDS_LIMIT", "54011", Invalid),
    /// NEW
    UdtClassLoadingDisabled = ("UDT_CLASS_LOADING_DISABLED", "2203G", Execution),
    /// NEW
    UdtClassNotUserDefinedType = ("UDT_CLASS_NOT_USER_DEFINED_TYPE", "2203G", Execution),
    /// NEW
    UnableToConvertToProtobufMessageType = ("UNABLE_TO_CONVERT_TO_PROTOBUF_MESSAGE_TYPE", "42K0G", Invalid),
    /// NEW
    UnableToFetchHiveTables = ("UNABLE_TO_FETCH_HIVE_TABLES", "58030", Invalid),
    /// NEW
    UnableToInferPipelineTableSchema = ("UNABLE_TO_INFER_PIPELINE_TABLE_SCHEMA", "42KD9", Invalid),
    /// NEW
    UnclosedBracketedComment = ("UNCLOSED_BRACKETED_COMMENT", "42601", Invalid),
    /// NEW
    UnexpectedInputType = ("UNEXPECTED_INPUT_TYPE", "42K09", Invalid),
    /// NEW
    UnexpectedPositionalArgument = ("UNEXPECTED_POSITIONAL_ARGUMENT", "4274K", Invalid),
    /// NEW
    UnexpectedSerializerForClass = ("UNEXPECTED_SERIALIZER_FOR_CLASS", "42846", Invalid),
    /// NEW
    UnexpectedUseOfParameterMarker = ("UNEXPECTED_USE_OF_PARAMETER_MARKER", "XX000", Invalid),
    /// NEW
    UnionNotSupportedInRecursiveCte = ("UNION_NOT_SUPPORTED_IN_RECURSIVE_CTE", "42836", Invalid),
    /// NEW
    UnknownPrimitiveTypeInVariant = ("UNKNOWN_PRIMITIVE_TYPE_IN_VARIANT", "22023", Execution),
    /// NEW
    UnknownProtobufMessageType = ("UNKNOWN_PROTOBUF_MESSAGE_TYPE", "42K0G", Invalid),
    /// NEW
    UnpivotRequiresAttributes = ("UNPIVOT_REQUIRES_ATTRIBUTES", "42K0A", Invalid),
    /// NEW
    UnpivotRequiresValueColumns = ("UNPIVOT_REQUIRES_VALUE_COLUMNS", "42K0A", Invalid),
    /// NEW
    UnpivotValueDataTypeMismatch = ("UNPIVOT_VALUE_DATA_TYPE_MISMATCH", "42K09", Invalid),
    /// NEW
    UnpivotValueSizeMismatch = ("UNPIVOT_VALUE_SIZE_MISMATCH", "428C4", Invalid),
    /// NEW
    UnrecognizedParameterName = ("UNRECOGNIZED_PARAMETER_NAME", "4274K", Invalid),
    /// NEW
    UnrecognizedSqlType = ("UNRECOGNIZED_SQL_TYPE", "42704", Invalid),
    /// NEW
    UnrecognizedStatistic = ("UNRECOGNIZED_STATISTIC", "42704", Invalid),
    /// NEW
    UnresolvedAllInGroupBy = ("UNRESOLVED_ALL_IN_GROUP_BY", "42803", Invalid),
    /// NEW
    UnresolvedField = ("UNRESOLVED_FIELD", "42703", Invalid),
    /// NEW
    UnresolvedMapKey = ("UNRESOLVED_MAP_KEY", "42703", Invalid),
    /// NEW
    UnresolvedTablePath = ("UNRESOLVED_TABLE_PATH", "22KD1", Execution),
    /// NEW
    UnresolvedVariable = ("UNRESOLVED_VARIABLE", "42883", Invalid),
    /// NEW
    UnsupportedAddFile = ("UNSUPPORTED_ADD_FILE", "0A000", Unsupported),
    /// NEW
    UnsupportedArrowtype = ("UNSUPPORTED_ARROWTYPE", "0A000", Unsupported),
    /// NEW
    UnsupportedCall = ("UNSUPPORTED_CALL", "0A000", Unsupported),
    /// NEW
    UnsupportedCharOrVarcharAsString = ("UNSUPPORTED_CHAR_OR_VARCHAR_AS_STRING", "0A000", Unsupported),
    /// NEW
    UnsupportedCollation = ("UNSUPPORTED_COLLATION", "0A000", Unsupported),
    /// NEW
    UnsupportedConnectFeature = ("UNSUPPORTED_CONNECT_FEATURE", "0A000", Unsupported),
    /// NEW
    UnsupportedConstraintCharacteristic = ("UNSUPPORTED_CONSTRAINT_CHARACTERISTIC", "0A000", Unsupported),
    /// NEW
    UnsupportedDatasourceForDirectQuery = ("UNSUPPORTED_DATASOURCE_FOR_DIRECT_QUERY", "0A000", Unsupported),
    /// NEW
    UnsupportedDataSourceSaveMode = ("UNSUPPORTED_DATA_SOURCE_SAVE_MODE", "0A000", Unsupported),
    /// NEW
    UnsupportedDataTypeForDatasource = ("UNSUPPORTED_DATA_TYPE_FOR_DATASOURCE", "0A000", Unsupported),
    /// NEW
    UnsupportedDataTypeForEncoder = ("UNSUPPORTED_DATA_TYPE_FOR_ENCODER", "0A000", Unsupported),
    /// NEW
    UnsupportedDefaultValue = ("UNSUPPORTED_DEFAULT_VALUE", "0A000", Unsupported),
    /// NEW
    UnsupportedDeserializer = ("UNSUPPORTED_DESERIALIZER", "0A000", Unsupported),
    /// NEW
    UnsupportedExpressionGeneratedColumn = ("UNSUPPORTED_EXPRESSION_GENERATED_COLUMN", "42621", Invalid),
    /// NEW
    UnsupportedExprForOperator = ("UNSUPPORTED_EXPR_FOR_OPERATOR", "42K0E", Invalid),
    /// NEW
    UnsupportedExprForParameter = ("UNSUPPORTED_EXPR_FOR_PARAMETER", "42K0E", Invalid),
    /// NEW
    UnsupportedExprForWindow = ("UNSUPPORTED_EXPR_FOR_WINDOW", "42P20", Invalid),
    /// NEW
    UnsupportedGenerator = ("UNSUPPORTED_GENERATOR", "42K0E", Invalid),
    /// NEW
    UnsupportedGroupingExpression = ("UNSUPPORTED_GROUPING_EXPRESSION", "42K0E", Invalid),
    /// NEW
    UnsupportedInsert = ("UNSUPPORTED_INSERT", "42809", Invalid),
    /// NEW
    UnsupportedJoinType = ("UNSUPPORTED_JOIN_TYPE", "0A000", Unsupported),
    /// NEW
    UnsupportedMergeCondition = ("UNSUPPORTED_MERGE_CONDITION", "42K0E", Invalid),
    /// NEW
    UnsupportedOverwrite = ("UNSUPPORTED_OVERWRITE", "42902", Invalid),
    /// NEW
    UnsupportedPartitionTransform = ("UNSUPPORTED_PARTITION_TRANSFORM", "0A000", Unsupported),
    /// NEW
    UnsupportedPipelineSparkSqlCommand = ("UNSUPPORTED_PIPELINE_SPARK_SQL_COMMAND", "0A000", Unsupported),
    /// NEW
    UnsupportedSaveMode = ("UNSUPPORTED_SAVE_MODE", "0A000", Unsupported),
    /// NEW
    UnsupportedShowCreateTable = ("UNSUPPORTED_SHOW_CREATE_TABLE", "0A000", Unsupported),
    /// NEW
    UnsupportedSinglePassAnalyzerFeature = ("UNSUPPORTED_SINGLE_PASS_ANALYZER_FEATURE", "0A000", Unsupported),
    /// NEW
    UnsupportedSqlUdfUsage = ("UNSUPPORTED_SQL_UDF_USAGE", "0A000", Unsupported),
    /// NEW
    UnsupportedStreamingOperatorWithoutWatermark = ("UNSUPPORTED_STREAMING_OPERATOR_WITHOUT_WATERMARK", "0A000", Unsupported),
    /// NEW
    UnsupportedTableChangeInAutoSchemaEvolution = ("UNSUPPORTED_TABLE_CHANGE_IN_AUTO_SCHEMA_EVOLUTION", "42000", Invalid),
    /// NEW
    UnsupportedTableChangeInJdbcCatalog = ("UNSUPPORTED_TABLE_CHANGE_IN_JDBC_CATALOG", "42000", Invalid),
    /// NEW
    UnsupportedTimePrecision = ("UNSUPPORTED_TIME_PRECISION", "0A001", Unsupported),
    /// NEW
    UnsupportedTimeType = ("UNSUPPORTED_TIME_TYPE", "0A000", Unsupported),
    /// NEW
    UnsupportedTypedLiteral = ("UNSUPPORTED_TYPED_LITERAL", "0A000", Unsupported),
    /// NEW
    UntypedScalaUdf = ("UNTYPED_SCALA_UDF", "42K0E", Invalid),
    /// NEW
    UserDefinedFunctions = ("USER_DEFINED_FUNCTIONS", "42601", Invalid),
    /// NEW
    UserRaisedException = ("USER_RAISED_EXCEPTION", "P0001", Execution),
    /// NEW
    UserRaisedExceptionParameterMismatch = ("USER_RAISED_EXCEPTION_PARAMETER_MISMATCH", "P0001", Execution),
    /// NEW
    UserRaisedExceptionUnknownErrorClass = ("USER_RAISED_EXCEPTION_UNKNOWN_ERROR_CLASS", "P0001", Execution),
    /// NEW
    UserSpecifiedAndInferredSchemaNotCompatible = ("USER_SPECIFIED_AND_INFERRED_SCHEMA_NOT_COMPATIBLE", "42000", Invalid),
    /// NEW
    VariableAlreadyExists = ("VARIABLE_ALREADY_EXISTS", "42723", Invalid),
    /// NEW
    VariableNotFound = ("VARIABLE_NOT_FOUND", "42883", Invalid),
    /// NEW
    VariantConstructorSizeLimit = ("VARIANT_CONSTRUCTOR_SIZE_LIMIT", "22023", Execution),
    /// NEW
    VariantDuplicateKey = ("VARIANT_DUPLICATE_KEY", "22023", Execution),
    /// NEW
    VariantSizeLimit = ("VARIANT_SIZE_LIMIT", "22023", Execution),
    /// NEW
    ViewAlreadyExists = ("VIEW_ALREADY_EXISTS", "42P07", Invalid),
    /// NEW
    ViewExceedMaxNestedDepth = ("VIEW_EXCEED_MAX_NESTED_DEPTH", "54K00", Invalid),
    /// NEW
    ViewNotFound = ("VIEW_NOT_FOUND", "42P01", Invalid),
    /// NEW
    WindowFunctionAndFrameMismatch = ("WINDOW_FUNCTION_AND_FRAME_MISMATCH", "42K0E", Invalid),
    /// NEW
    WriteStreamNotAllowed = ("WRITE_STREAM_NOT_ALLOWED", "42601", Invalid),
    /// NEW
    XmlRowTagMissing = ("XML_ROW_TAG_MISSING", "42KDF", Invalid),
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_class_is_found_by_its_name_and_as_a_source() {
        for &class in ErrorClass::ALL {
            assert_eq!(ErrorClass::from_name(class.name()), Some(class));
            assert_eq!(class.as_source().downcast_ref(), Some(&class));
            assert_eq!(class.name().replace('_', ""), format!("{class:?}").to_uppercase());
            assert_eq!(class.sqlstate().len(), 5);
        }
    }
}
