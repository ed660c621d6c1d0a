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
    /// An expression of the pipe operator AGGREGATE has no aggregate.
    PipeOperatorAggregateExpressionContainsNoAggregateFunction = ("PIPE_OPERATOR_AGGREGATE_EXPRESSION_CONTAINS_NO_AGGREGATE_FUNCTION", "0A000", Unsupported),
    /// A pipe operator other than AGGREGATE has an aggregate.
    PipeOperatorContainsAggregateFunction = ("PIPE_OPERATOR_CONTAINS_AGGREGATE_FUNCTION", "0A000", Unsupported),
    /// A collation is not implemented, or not for this function.
    UnsupportedCollation = ("UNSUPPORTED_COLLATION", "0A000", Unsupported),
    /// A subquery is used in a position where subqueries are not supported.
    UnsupportedSubqueryExpressionCategory = ("UNSUPPORTED_SUBQUERY_EXPRESSION_CATEGORY", "0A000", Unsupported),
    /// TIME has more than six digits after the seconds.
    UnsupportedTimePrecision = ("UNSUPPORTED_TIME_PRECISION", "0A001", Unsupported),

    /// The statement cannot run, and no narrower class says why.
    InvalidStatement = ("INVALID_STATEMENT", "42000", Invalid),
    /// A statement has `:name` markers, and USING gives a value no name.
    AllParametersMustBeNamed = ("ALL_PARAMETERS_MUST_BE_NAMED", "07001", Invalid),
    /// A name could mean more than one column.
    AmbiguousReference = ("AMBIGUOUS_REFERENCE", "42704", Invalid),
    /// A struct has several fields of the name that is read.
    AmbiguousReferenceToFields = ("AMBIGUOUS_REFERENCE_TO_FIELDS", "42000", Invalid),
    /// States of `approx_top_k` that are combined track different numbers of items.
    ApproxTopKSketchSizeNotMatch = ("APPROX_TOP_K_SKETCH_SIZE_NOT_MATCH", "42846", Invalid),
    /// States of `approx_top_k` that are combined hold different types.
    ApproxTopKSketchTypeNotMatch = ("APPROX_TOP_K_SKETCH_TYPE_NOT_MATCH", "42846", Invalid),
    /// A table's alias names more or fewer columns than the table has.
    AssignmentArityMismatch = ("ASSIGNMENT_ARITY_MISMATCH", "42802", Invalid),
    /// The name in `name.*` is no table or struct.
    CannotResolveStarExpand = ("CANNOT_RESOLVE_STAR_EXPAND", "42704", Invalid),
    /// The catalog exists already.
    CatalogAlreadyExists = ("CATALOG_ALREADY_EXISTS", "42P04", Invalid),
    /// The catalog to drop has schemas or tables.
    CatalogNotEmpty = ("CATALOG_NOT_EMPTY", "2BP01", Invalid),
    /// There is no catalog of this name.
    CatalogNotFound = ("CATALOG_NOT_FOUND", "42P08", Invalid),
    /// The statement would change a catalog that is attached as READ_ONLY.
    CatalogIsReadOnly = ("CATALOG_IS_READ_ONLY", "25006", Invalid),
    /// Strings with different collations meet.
    CollationMismatch = ("COLLATION_MISMATCH", "42P21", Invalid),
    /// An array or map would be too large.
    CollectionSizeLimitExceeded = ("COLLECTION_SIZE_LIMIT_EXCEEDED", "54000", Invalid),
    /// Two columns have the same name.
    ColumnAlreadyExists = ("COLUMN_ALREADY_EXISTS", "42711", Invalid),
    /// A view names more or fewer columns than its query has.
    CreateViewColumnArityMismatch = ("CREATE_VIEW_COLUMN_ARITY_MISMATCH", "21S01", Invalid),
    /// A function calls itself, directly or through others.
    CyclicFunctionReference = ("CYCLIC_FUNCTION_REFERENCE", "42887", Invalid),
    /// A value's type does not fit the operator, function or column.
    DatatypeMismatch = ("DATATYPE_MISMATCH", "42K09", Invalid),
    /// The keyword DEFAULT is part of a larger expression.
    DefaultPlacementInvalid = ("DEFAULT_PLACEMENT_INVALID", "42608", Invalid),
    /// A column cannot be renamed, dropped or given another type, because a constraint or a
    /// generated column depends on it.
    DeltaConstraintDependentColumnChange = ("DELTA_CONSTRAINT_DEPENDENT_COLUMN_CHANGE", "42K09", Invalid),
    /// An existing row breaks a new constraint.
    DeltaNewCheckConstraintViolation = ("DELTA_NEW_CHECK_CONSTRAINT_VIOLATION", "23512", Invalid),
    /// An existing row has NULL in a column that is to be NOT NULL.
    DeltaNewNotNullViolation = ("DELTA_NEW_NOT_NULL_VIOLATION", "23512", Invalid),
    /// A stream has met a commit that updates or deletes rows.
    DeltaSourceTableIgnoreChanges = ("DELTA_SOURCE_TABLE_IGNORE_CHANGES", "0A000", Invalid),
    /// A statement sets one variable twice.
    DuplicateAssignments = ("DUPLICATE_ASSIGNMENTS", "42701", Invalid),
    /// A clause is given twice.
    DuplicateClauses = ("DUPLICATE_CLAUSES", "42614", Invalid),
    /// Two parameters of a function have the same name.
    DuplicateRoutineParameterNames = ("DUPLICATE_ROUTINE_PARAMETER_NAMES", "42734", Invalid),
    /// Two columns of a table function have the same name.
    DuplicateRoutineReturnsColumns = ("DUPLICATE_ROUTINE_RETURNS_COLUMNS", "42711", Invalid),
    /// DECLARE has a name twice.
    DuplicateVariableNameInsideDeclare = ("DUPLICATE_VARIABLE_NAME_INSIDE_DECLARE", "42734", Invalid),
    /// A WITH clause defines a name twice.
    DuplicatedCteNames = ("DUPLICATED_CTE_NAMES", "42602", Invalid),
    /// A value would be longer than allowed.
    ExceedLimitLength = ("EXCEED_LIMIT_LENGTH", "54006", Invalid),
    /// The statement exceeds a limit on its size or nesting, such as on the number of joins.
    ExceedStatementLimit = ("EXCEED_STATEMENT_LIMIT", "54001", Invalid),
    /// `* EXCEPT` names a field of something that is not a struct.
    ExceptNestedColumnInvalidType = ("EXCEPT_NESTED_COLUMN_INVALID_TYPE", "428H2", Invalid),
    /// `* EXCEPT` names a column twice, or also one of its fields.
    ExceptOverlappingColumns = ("EXCEPT_OVERLAPPING_COLUMNS", "42702", Invalid),
    /// Two values after USING have the same name.
    ExecImmediateDuplicateArgumentAliases = ("EXEC_IMMEDIATE_DUPLICATE_ARGUMENT_ALIASES", "42701", Invalid),
    /// A struct has no field of this name.
    FieldNotFound = ("FIELD_NOT_FOUND", "42704", Invalid),
    /// GROUP BY has an aggregate.
    GroupByAggregate = ("GROUP_BY_AGGREGATE", "42903", Invalid),
    /// GROUP BY gives the position of a column that is not there.
    GroupByPosOutOfRange = ("GROUP_BY_POS_OUT_OF_RANGE", "42805", Invalid),
    /// The argument of `grouping` is not a key of the GROUP BY.
    GroupingColumnMismatch = ("GROUPING_COLUMN_MISMATCH", "42803", Invalid),
    /// A name has more parts than its place allows.
    IdentifierTooManyNameParts = ("IDENTIFIER_TOO_MANY_NAME_PARTS", "42601", Invalid),
    /// The sides of a set operation have no common type in some column.
    IncompatibleColumnType = ("INCOMPATIBLE_COLUMN_TYPE", "42825", Invalid),
    /// A join combines keywords that exclude each other.
    IncompatibleJoinTypes = ("INCOMPATIBLE_JOIN_TYPES", "42613", Invalid),
    /// A view's query no longer returns one of the view's columns.
    IncompatibleViewSchemaChange = ("INCOMPATIBLE_VIEW_SCHEMA_CHANGE", "51024", Invalid),
    /// ARRAY, MAP or STRUCT lacks its inner types.
    IncompleteTypeDefinition = ("INCOMPLETE_TYPE_DEFINITION", "42K01", Invalid),
    /// A date pattern or text meant something else before Spark 3.
    InconsistentBehaviorCrossVersion = ("INCONSISTENT_BEHAVIOR_CROSS_VERSION", "42K0B", Invalid),
    /// A string has no single collation where one is needed.
    IndeterminateCollationInExpression = ("INDETERMINATE_COLLATION_IN_EXPRESSION", "42P22", Invalid),
    /// The rows have more or fewer values than the table has columns.
    InsertColumnArityMismatch = ("INSERT_COLUMN_ARITY_MISMATCH", "21S01", Invalid),
    /// A setting cannot have this value.
    InvalidConfValue = ("INVALID_CONF_VALUE", "22022", Invalid),
    /// The column for corrupt records is not a STRING.
    InvalidCorruptRecordType = ("INVALID_CORRUPT_RECORD_TYPE", "42804", Invalid),
    /// A date pattern is not valid.
    InvalidDatetimePattern = ("INVALID_DATETIME_PATTERN", "22007", Invalid),
    /// The string after ESCAPE is not one character.
    InvalidEsc = ("INVALID_ESC", "42604", Invalid),
    /// The escape argument of `like` is not one constant character.
    InvalidEscapeChar = ("INVALID_ESCAPE_CHAR", "42604", Invalid),
    /// What EXECUTE IMMEDIATE is to run is no string.
    InvalidExprTypeForQueryExecuteImmediate = ("INVALID_EXPR_TYPE_FOR_QUERY_EXECUTE_IMMEDIATE", "42K09", Invalid),
    /// A field or element is read from a value that has none.
    InvalidExtractBaseFieldType = ("INVALID_EXTRACT_BASE_FIELD_TYPE", "42000", Invalid),
    /// EXTRACT names a part that the value lacks.
    InvalidExtractField = ("INVALID_EXTRACT_FIELD", "42601", Invalid),
    /// A struct is indexed by something other than a constant name.
    InvalidExtractFieldType = ("INVALID_EXTRACT_FIELD_TYPE", "42000", Invalid),
    /// A format or pattern is malformed, or a string does not match it.
    InvalidFormat = ("INVALID_FORMAT", "42601", Invalid),
    /// A name cannot be used for a schema, table or view.
    InvalidIdentifier = ("INVALID_IDENTIFIER", "42602", Invalid),
    /// The rows of a VALUES list do not form a valid table.
    InvalidInlineTable = ("INVALID_INLINE_TABLE", "42000", Invalid),
    /// A lambda is misplaced, or has the wrong parameters.
    InvalidLambdaFunctionCall = ("INVALID_LAMBDA_FUNCTION_CALL", "42K0D", Invalid),
    /// LATERAL is used with a kind of join that does not allow it.
    InvalidLateralJoinType = ("INVALID_LATERAL_JOIN_TYPE", "42613", Invalid),
    /// LIMIT or OFFSET is negative.
    InvalidLimitLikeExpression = ("INVALID_LIMIT_LIKE_EXPRESSION", "42K0E", Invalid),
    /// An option is unknown, or its value is not valid.
    InvalidOptions = ("INVALID_OPTIONS", "42K06", Invalid),
    /// A statement has both `?` and `:name` markers.
    InvalidQueryMixedQueryParameters = ("INVALID_QUERY_MIXED_QUERY_PARAMETERS", "42613", Invalid),
    /// A recursive CTE reads itself in a place where it may not.
    InvalidRecursiveReference = ("INVALID_RECURSIVE_REFERENCE", "42836", Invalid),
    /// An aggregate does not take the order or frame of its window.
    InvalidWindowSpecForAggregationFunc = ("INVALID_WINDOW_SPEC_FOR_AGGREGATION_FUNC", "42601", Invalid),
    /// GROUP BY ALL cannot tell the keys from the select list.
    UnresolvedAllInGroupBy = ("UNRESOLVED_ALL_IN_GROUP_BY", "42803", Invalid),
    /// A position in GROUP BY names an aggregate.
    GroupByPosAggregate = ("GROUP_BY_POS_AGGREGATE", "42903", Invalid),
    /// The argument of IDENTIFIER is no constant string.
    NotAConstantString = ("NOT_A_CONSTANT_STRING", "42601", Invalid),
    /// The alias of a table function has the wrong number of columns.
    NumTableValueAliasesMismatch = ("NUM_TABLE_VALUE_ALIASES_MISMATCH", "42826", Invalid),
    /// Two types cannot be merged into one.
    CannotMergeIncompatibleDataType = ("CANNOT_MERGE_INCOMPATIBLE_DATA_TYPE", "42825", Invalid),
    /// A generator has the wrong number of aliases.
    UdtfAliasNumberMismatch = ("UDTF_ALIAS_NUMBER_MISMATCH", "42802", Invalid),
    /// The FILTER of an aggregate is no plain condition.
    InvalidAggregateFilter = ("INVALID_AGGREGATE_FILTER", "42903", Invalid),
    /// A parameter of a table function is given the wrong type.
    UnexpectedInputType = ("UNEXPECTED_INPUT_TYPE", "42K09", Invalid),
    /// A parameter is given two arguments.
    DuplicateRoutineParameterAssignment = ("DUPLICATE_ROUTINE_PARAMETER_ASSIGNMENT", "4274K", Invalid),
    /// The values of a pivot column cannot be compared.
    IncomparablePivotColumn = ("INCOMPARABLE_PIVOT_COLUMN", "42818", Invalid),
    /// An argument without a name follows a named one.
    UnexpectedPositionalArgument = ("UNEXPECTED_POSITIONAL_ARGUMENT", "4274K", Invalid),
    /// Two clauses of FROM cannot be combined.
    NotAllowedInFrom = ("NOT_ALLOWED_IN_FROM", "42601", Invalid),
    /// A function cannot be prepared for its arguments.
    FailedFunctionCall = ("FAILED_FUNCTION_CALL", "38000", Invalid),
    /// A function takes no named arguments.
    NamedParametersNotSupported = ("NAMED_PARAMETERS_NOT_SUPPORTED", "4274K", Invalid),
    /// OVER follows a function that is no aggregate or window function.
    UnsupportedExprForWindow = ("UNSUPPORTED_EXPR_FOR_WINDOW", "42P20", Invalid),
    /// The condition of a join is no boolean.
    JoinConditionIsNotBooleanType = ("JOIN_CONDITION_IS_NOT_BOOLEAN_TYPE", "42K0E", Invalid),
    /// The values of a key of GROUP BY cannot be compared.
    GroupExpressionTypeIsNotOrderable = ("GROUP_EXPRESSION_TYPE_IS_NOT_ORDERABLE", "42822", Invalid),
    /// The columns of UNPIVOT have no common type.
    UnpivotValueDataTypeMismatch = ("UNPIVOT_VALUE_DATA_TYPE_MISMATCH", "42K09", Invalid),
    /// A list of aliases follows an expression that is no generator.
    MultiAliasWithoutGenerator = ("MULTI_ALIAS_WITHOUT_GENERATOR", "42K0E", Invalid),
    /// A CTE reads itself in a way that is not allowed.
    InvalidRecursiveCte = ("INVALID_RECURSIVE_CTE", "42836", Invalid),
    /// A schema given as text is malformed, or does not fit its function.
    InvalidSchema = ("INVALID_SCHEMA", "42K07", Invalid),
    /// A function that is declared CONTAINS SQL reads a table.
    InvalidSqlFunctionDataAccess = ("INVALID_SQL_FUNCTION_DATA_ACCESS", "42K0E", Invalid),
    /// The text parses, but combines clauses in a way that is not allowed.
    InvalidSqlSyntax = ("INVALID_SQL_SYNTAX", "42000", Invalid),
    /// EXECUTE IMMEDIATE has INTO, and its statement is no query.
    InvalidStatementForExecuteInto = ("INVALID_STATEMENT_FOR_EXECUTE_INTO", "07501", Invalid),
    /// A subquery has the wrong number of columns.
    InvalidSubqueryExpression = ("INVALID_SUBQUERY_EXPRESSION", "42823", Invalid),
    /// A stored view reads a temporary one.
    InvalidTempObjReference = ("INVALID_TEMP_OBJ_REFERENCE", "42K0F", Invalid),
    /// A text is not a time zone.
    InvalidTimezone = ("INVALID_TIMEZONE", "22009", Invalid),
    /// The string of a literal such as `DATE '..'` is malformed.
    InvalidTypedLiteral = ("INVALID_TYPED_LITERAL", "42604", Invalid),
    /// `*` stands where it cannot be expanded.
    InvalidUsageOfStarOrRegex = ("INVALID_USAGE_OF_STAR_OR_REGEX", "42000", Invalid),
    /// WHERE has an aggregate.
    InvalidWhereCondition = ("INVALID_WHERE_CONDITION", "42903", Invalid),
    /// The credentials or options of a store are missing or not valid.
    InvalidStorageConfiguration = ("INVALID_STORAGE_CONFIGURATION", "F0000", Invalid),
    /// WITHIN GROUP is missing, or does not fit its aggregate.
    InvalidWithinGroupExpression = ("INVALID_WITHIN_GROUP_EXPRESSION", "42K0K", Invalid),
    /// A column is neither grouped nor aggregated.
    MissingAggregation = ("MISSING_AGGREGATION", "42803", Invalid),
    /// A query without GROUP BY mixes aggregates and plain columns.
    MissingGroupBy = ("MISSING_GROUP_BY", "42803", Invalid),
    /// OVER names a window that is not defined.
    MissingWindowSpecification = ("MISSING_WINDOW_SPECIFICATION", "42P20", Invalid),
    /// A table declares several primary keys.
    MultiplePrimaryKeys = ("MULTIPLE_PRIMARY_KEYS", "42P16", Invalid),
    /// One pipe operator has several of ORDER BY, LIMIT and the like.
    MultipleQueryResultClausesWithPipeOperators = ("MULTIPLE_QUERY_RESULT_CLAUSES_WITH_PIPE_OPERATORS", "42000", Invalid),
    /// An aggregate's argument has another aggregate.
    NestedAggregateFunction = ("NESTED_AGGREGATE_FUNCTION", "42607", Invalid),
    /// EXECUTE IMMEDIATE is to run another one.
    NestedExecuteImmediate = ("NESTED_EXECUTE_IMMEDIATE", "07501", Invalid),
    /// An argument that must be a constant is not one.
    NonFoldableArgument = ("NON_FOLDABLE_ARGUMENT", "42K08", Invalid),
    /// A value of PIVOT is not a constant.
    NonLiteralPivotValues = ("NON_LITERAL_PIVOT_VALUES", "42K08", Invalid),
    /// The pipe operator WHERE has a clause that it cannot have.
    NotAllowedInPipeOperatorWhere = ("NOT_ALLOWED_IN_PIPE_OPERATOR_WHERE", "42601", Invalid),
    /// A table function is called in an expression.
    NotAScalarFunction = ("NOT_A_SCALAR_FUNCTION", "42887", Invalid),
    /// A scalar function is called in FROM.
    NotATableFunction = ("NOT_A_TABLE_FUNCTION", "42887", Invalid),
    /// What EXECUTE IMMEDIATE is to run is NULL.
    NullQueryStringExecuteImmediate = ("NULL_QUERY_STRING_EXECUTE_IMMEDIATE", "22004", Invalid),
    /// The sides of UNION, EXCEPT or INTERSECT differ in their number of columns.
    NumColumnsMismatch = ("NUM_COLUMNS_MISMATCH", "42826", Invalid),
    /// ORDER BY gives the position of a column that is not there.
    OrderByPosOutOfRange = ("ORDER_BY_POS_OUT_OF_RANGE", "42805", Invalid),
    /// A function does not have the parse mode that it is given.
    ParseModeUnsupported = ("PARSE_MODE_UNSUPPORTED", "42601", Invalid),
    /// There is no file or folder at a path.
    PathNotFound = ("PATH_NOT_FOUND", "42K03", Invalid),
    /// A recursive CTE has more levels than allowed.
    RecursionLevelLimitExceeded = ("RECURSION_LEVEL_LIMIT_EXCEEDED", "42836", Invalid),
    /// A view reads itself.
    RecursiveView = ("RECURSIVE_VIEW", "42K0H", Invalid),
    /// A call with named arguments lacks one, or repeats one.
    RequiredParameterNotFound = ("REQUIRED_PARAMETER_NOT_FOUND", "4274K", Invalid),
    /// A function of this name exists already.
    RoutineAlreadyExists = ("ROUTINE_ALREADY_EXISTS", "42723", Invalid),
    /// There is no temporary function of this name to drop.
    RoutineNotFound = ("ROUTINE_NOT_FOUND", "42883", Invalid),
    /// The schema exists already.
    SchemaAlreadyExists = ("SCHEMA_ALREADY_EXISTS", "42P06", Invalid),
    /// The schema to drop has tables or views.
    SchemaNotEmpty = ("SCHEMA_NOT_EMPTY", "2BP01", Invalid),
    /// There is no schema of this name.
    SchemaNotFound = ("SCHEMA_NOT_FOUND", "42704", Invalid),
    /// The seed of a random function is not a constant.
    SeedExpressionIsUnfoldable = ("SEED_EXPRESSION_IS_UNFOLDABLE", "42K08", Invalid),
    /// There is no setting of this name.
    SqlConfNotFound = ("SQL_CONF_NOT_FOUND", "42K0I", Invalid),
    /// The table or view exists already.
    TableOrViewAlreadyExists = ("TABLE_OR_VIEW_ALREADY_EXISTS", "42P07", Invalid),
    /// There is no table or view of this name.
    TableOrViewNotFound = ("TABLE_OR_VIEW_NOT_FOUND", "42P01", Invalid),
    /// BEGIN was given inside of a transaction.
    TransactionAlreadyActive = ("TRANSACTION_ALREADY_ACTIVE", "25001", Invalid),
    /// The statement needs a transaction, and none is open.
    TransactionNotActive = ("TRANSACTION_NOT_ACTIVE", "25P01", Invalid),
    /// The input ended while a transaction was open.
    TransactionNotCommitted = ("TRANSACTION_NOT_COMMITTED", "40000", Invalid),
    /// The statement cannot be part of the open transaction.
    TransactionNotSupported = ("TRANSACTION_NOT_SUPPORTED", "25000", Invalid),
    /// The open transaction has no savepoint of this name.
    TransactionSavepointNotFound = ("TRANSACTION_SAVEPOINT_NOT_FOUND", "3B001", Invalid),
    /// No schema can be inferred, because the files are empty, have no columns or are of unknown
    /// format.
    UnableToInferSchema = ("UNABLE_TO_INFER_SCHEMA", "42KD9", Invalid),
    /// A parameter has no value.
    UnboundSqlParameter = ("UNBOUND_SQL_PARAMETER", "42P02", Invalid),
    /// A comment that starts with `/*` is never closed.
    UnclosedBracketedComment = ("UNCLOSED_BRACKETED_COMMENT", "42601", Invalid),
    /// An entry of UNPIVOT has the wrong number of columns.
    UnpivotValueSizeMismatch = ("UNPIVOT_VALUE_SIZE_MISMATCH", "428C4", Invalid),
    /// A function has no parameter of that name.
    UnrecognizedParameterName = ("UNRECOGNIZED_PARAMETER_NAME", "4274K", Invalid),
    /// There is no table function of this name.
    UnresolvableTableValuedFunction = ("UNRESOLVABLE_TABLE_VALUED_FUNCTION", "42883", Invalid),
    /// There is no column of this name.
    UnresolvedColumn = ("UNRESOLVED_COLUMN", "42703", Invalid),
    /// There is no function of this name.
    UnresolvedRoutine = ("UNRESOLVED_ROUTINE", "42883", Invalid),
    /// One side of a join lacks a column of USING.
    UnresolvedUsingColumnForJoin = ("UNRESOLVED_USING_COLUMN_FOR_JOIN", "42703", Invalid),
    /// There is no variable of this name to set.
    UnresolvedVariable = ("UNRESOLVED_VARIABLE", "42883", Invalid),
    /// There is no type of this name.
    UnsupportedDatatype = ("UNSUPPORTED_DATATYPE", "0A000", Invalid),
    /// An aggregate or window function stands in a clause that cannot have it.
    UnsupportedExprForOperator = ("UNSUPPORTED_EXPR_FOR_OPERATOR", "42K0E", Invalid),
    /// A value after USING is no constant.
    UnsupportedExprForParameter = ("UNSUPPORTED_EXPR_FOR_PARAMETER", "42K0E", Invalid),
    /// A generator stands where it cannot make rows.
    UnsupportedGenerator = ("UNSUPPORTED_GENERATOR", "42K0E", Invalid),
    /// `grouping` is used without grouping sets.
    UnsupportedGroupingExpression = ("UNSUPPORTED_GROUPING_EXPRESSION", "42K0E", Invalid),
    /// The definition of a function is not valid.
    UserDefinedFunctions = ("USER_DEFINED_FUNCTIONS", "42601", Invalid),
    /// A variable of this name exists already.
    VariableAlreadyExists = ("VARIABLE_ALREADY_EXISTS", "42723", Invalid),
    /// There is no variable of this name to drop.
    VariableNotFound = ("VARIABLE_NOT_FOUND", "42883", Invalid),
    /// A window function is given a frame that it cannot have.
    WindowFunctionAndFrameMismatch = ("WINDOW_FUNCTION_AND_FRAME_MISMATCH", "42K0E", Invalid),
    /// A window function has no OVER.
    WindowFunctionWithoutOverClause = ("WINDOW_FUNCTION_WITHOUT_OVER_CLAUSE", "42601", Invalid),
    /// The statement needs a table and was given a view, or the reverse.
    WrongCommandForObjectType = ("WRONG_COMMAND_FOR_OBJECT_TYPE", "42809", Invalid),
    /// A function was given too many or too few arguments.
    WrongNumArgs = ("WRONG_NUM_ARGS", "42605", Invalid),

    /// The statement failed while it ran, and no narrower class says why.
    ExecutionFailed = ("EXECUTION_FAILED", "22000", Execution),
    /// `approx_top_k` is asked to track too many items.
    ApproxTopKMaxItemsTrackedExceedsLimit = ("APPROX_TOP_K_MAX_ITEMS_TRACKED_EXCEEDS_LIMIT", "22023", Execution),
    /// `approx_top_k` is asked to track fewer items than it returns.
    ApproxTopKMaxItemsTrackedLessThanK = ("APPROX_TOP_K_MAX_ITEMS_TRACKED_LESS_THAN_K", "22023", Execution),
    /// A count given to `approx_top_k` is not positive.
    ApproxTopKNonPositiveArg = ("APPROX_TOP_K_NON_POSITIVE_ARG", "22023", Execution),
    /// A count given to `approx_top_k` is NULL.
    ApproxTopKNullArg = ("APPROX_TOP_K_NULL_ARG", "22004", Execution),
    /// A result does not fit its type.
    ArithmeticOverflow = ("ARITHMETIC_OVERFLOW", "22003", Execution),
    /// Arithmetic on TINYINT or SMALLINT overflows.
    BinaryArithmeticOverflow = ("BINARY_ARITHMETIC_OVERFLOW", "22003", Execution),
    /// A string is not valid percent-encoding.
    CannotDecodeUrl = ("CANNOT_DECODE_URL", "22546", Execution),
    /// A string is not an interval.
    CannotParseInterval = ("CANNOT_PARSE_INTERVAL", "22006", Execution),
    /// A string does not match the pattern of a time.
    CannotParseTime = ("CANNOT_PARSE_TIME", "22010", Execution),
    /// A text does not fit a date pattern.
    CannotParseTimestamp = ("CANNOT_PARSE_TIMESTAMP", "22007", Execution),
    /// A value cannot be cast to the type.
    CastInvalidInput = ("CAST_INVALID_INPUT", "22018", Execution),
    /// A number is too large for the type that it is cast to.
    CastOverflow = ("CAST_OVERFLOW", "22003", Execution),
    /// The comparator of `array_sort` gives NULL.
    ComparatorReturnsNull = ("COMPARATOR_RETURNS_NULL", "22004", Execution),
    /// A string is not in the encoding that `to_binary` is given.
    ConversionInvalidInput = ("CONVERSION_INVALID_INPUT", "22018", Execution),
    /// A part of a date or time is out of its range.
    DatetimeFieldOutOfBounds = ("DATETIME_FIELD_OUT_OF_BOUNDS", "22023", Execution),
    /// A date or timestamp is out of range.
    DatetimeOverflow = ("DATETIME_OVERFLOW", "22008", Execution),
    /// A decimal has more than 38 digits.
    DecimalPrecisionExceedsMaxPrecision = ("DECIMAL_PRECISION_EXCEEDS_MAX_PRECISION", "22003", Execution),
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
    /// Bytes are not an HLL sketch.
    HllInvalidInputSketchBuffer = ("HLL_INVALID_INPUT_SKETCH_BUFFER", "22546", Execution),
    /// The size of an HLL sketch is out of range.
    HllInvalidLgK = ("HLL_INVALID_LG_K", "22546", Execution),
    /// HLL sketches of different sizes are merged.
    HllUnionDifferentLgK = ("HLL_UNION_DIFFERENT_LG_K", "22000", Execution),
    /// A string is not the name of a weekday.
    IllegalDayOfWeek = ("ILLEGAL_DAY_OF_WEEK", "22009", Execution),
    /// A bug: a panic, or a state that should not occur.
    InternalError = ("INTERNAL_ERROR", "XX000", Execution),
    /// Arithmetic on intervals overflows.
    IntervalArithmeticOverflow = ("INTERVAL_ARITHMETIC_OVERFLOW", "22015", Execution),
    /// An interval is divided by zero.
    IntervalDividedByZero = ("INTERVAL_DIVIDED_BY_ZERO", "22012", Execution),
    /// An index lies outside of an array.
    InvalidArrayIndex = ("INVALID_ARRAY_INDEX", "22003", Execution),
    /// The index of `element_at` lies outside of an array.
    InvalidArrayIndexInElementAt = ("INVALID_ARRAY_INDEX_IN_ELEMENT_AT", "22003", Execution),
    /// A position is outside of a bitmap.
    InvalidBitmapPosition = ("INVALID_BITMAP_POSITION", "22003", Execution),
    /// A second of 60 has a fraction.
    InvalidFractionOfSecond = ("INVALID_FRACTION_OF_SECOND", "22023", Execution),
    /// The index of `element_at` is zero.
    InvalidIndexOfZero = ("INVALID_INDEX_OF_ZERO", "22003", Execution),
    /// A string does not have the form of its interval type.
    InvalidIntervalFormat = ("INVALID_INTERVAL_FORMAT", "22006", Execution),
    /// An interval with a time of day is added to a date.
    InvalidIntervalWithMicrosecondsAddition = ("INVALID_INTERVAL_WITH_MICROSECONDS_ADDITION", "22006", Execution),
    /// A number does not fit the type of its literal.
    InvalidNumericLiteralRange = ("INVALID_NUMERIC_LITERAL_RANGE", "22003", Execution),
    /// A function cannot take this value.
    InvalidParameterValue = ("INVALID_PARAMETER_VALUE", "22023", Execution),
    /// The replacement of `regexp_replace` is malformed.
    InvalidRegexpReplace = ("INVALID_REGEXP_REPLACE", "22023", Execution),
    /// A text is not a URL.
    InvalidUrl = ("INVALID_URL", "22P02", Execution),
    /// Bytes are not valid UTF-8.
    InvalidUtf8String = ("INVALID_UTF8_STRING", "22029", Execution),
    /// A variant cannot be cast to the type.
    InvalidVariantCast = ("INVALID_VARIANT_CAST", "22023", Execution),
    /// A text is not a path into a variant.
    InvalidVariantGetPath = ("INVALID_VARIANT_GET_PATH", "22023", Execution),
    /// Bytes are not a KLL sketch.
    KllInvalidInputSketchBuffer = ("KLL_INVALID_INPUT_SKETCH_BUFFER", "22000", Execution),
    /// A quantile is not from 0 to 1.
    KllSketchInvalidQuantileRange = ("KLL_SKETCH_INVALID_QUANTILE_RANGE", "22003", Execution),
    /// Text or bytes do not fit a character set.
    MalformedCharacterCoding = ("MALFORMED_CHARACTER_CODING", "22000", Execution),
    /// A row of a plain file, or a JSON text, cannot be read.
    MalformedRecordInParsing = ("MALFORMED_RECORD_IN_PARSING", "22023", Execution),
    /// A frequency of `percentile` is negative.
    NegativeValuesInFrequencyExpression = ("NEGATIVE_VALUES_IN_FREQUENCY_EXPRESSION", "22003", Execution),
    /// A map would have NULL as a key.
    NullMapKey = ("NULL_MAP_KEY", "2200E", Execution),
    /// A number has more digits than the decimal type that it is cast to.
    NumericValueOutOfRange = ("NUMERIC_VALUE_OUT_OF_RANGE", "22003", Execution),
    /// A remainder is taken of a division by zero.
    RemainderByZero = ("REMAINDER_BY_ZERO", "22012", Execution),
    /// A query whose row is assigned to variables has several rows.
    RowSubqueryTooManyRows = ("ROW_SUBQUERY_TOO_MANY_ROWS", "21000", Execution),
    /// A subquery that stands for one value has several rows.
    ScalarSubqueryTooManyRows = ("SCALAR_SUBQUERY_TOO_MANY_ROWS", "21000", Execution),
    /// A spatial reference system is unknown.
    StInvalidSridValue = ("ST_INVALID_SRID_VALUE", "22023", Execution),
    /// Bytes are not a theta sketch.
    ThetaInvalidInputSketchBuffer = ("THETA_INVALID_INPUT_SKETCH_BUFFER", "22546", Execution),
    /// The size of a theta sketch is out of range.
    ThetaInvalidLgNomEntries = ("THETA_INVALID_LG_NOM_ENTRIES", "22546", Execution),
    /// The statement needs more memory than the limit allows.
    UnableToAcquireMemory = ("UNABLE_TO_ACQUIRE_MEMORY", "53200", Execution),
    /// `raise_error` was called, or `assert_true` failed.
    UserRaisedException = ("USER_RAISED_EXCEPTION", "P0001", Execution),
    /// An object for a variant has a key twice.
    VariantDuplicateKey = ("VARIANT_DUPLICATE_KEY", "22023", Execution),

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

    /// A catalog-managed table was opened by its path.
    DeltaPathBasedAccessToCatalogManagedTableBlocked = ("DELTA_PATH_BASED_ACCESS_TO_CATALOG_MANAGED_TABLE_BLOCKED", "KD00G", Table(Of::Unsupported)),
    /// A table that no catalog manages would get the feature `catalogManaged`.
    DeltaUnsupportedCatalogManagedTableCreation = ("DELTA_UNSUPPORTED_CATALOG_MANAGED_TABLE_CREATION", "0AKDC", Table(Of::Unsupported)),
    /// The operation is not allowed on a catalog-managed table.
    DeltaUnsupportedCatalogManagedTableOperation = ("DELTA_UNSUPPORTED_CATALOG_MANAGED_TABLE_OPERATION", "0AKDC", Table(Of::Unsupported)),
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

    /// A catalog's server denied access.
    CatalogAccessDenied = ("CATALOG_ACCESS_DENIED", "42501", Table(Of::Storage)),
    /// A catalog's server needs a token, or the token is wrong or has expired.
    CatalogAuthenticationFailed = ("CATALOG_AUTHENTICATION_FAILED", "28000", Table(Of::Storage)),
    /// A request to a catalog's server failed.
    CatalogRequestFailed = ("CATALOG_REQUEST_FAILED", "58030", Table(Of::Storage)),
    /// There is no space left to write a file.
    DiskFull = ("DISK_FULL", "53100", Table(Of::Storage)),
    /// The disk or the object store denied access.
    StorageAccessDenied = ("STORAGE_ACCESS_DENIED", "42501", Table(Of::Storage)),
    /// A request to the disk or the object store failed.
    StorageError = ("STORAGE_ERROR", "58030", Table(Of::Storage)),

    /// The statement was cancelled before it committed.
    StatementCancelled = ("STATEMENT_CANCELLED", "57014", Table(Of::Cancelled)),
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
