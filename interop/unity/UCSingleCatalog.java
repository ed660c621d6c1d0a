package io.unitycatalog.spark;

import java.util.Map;
import org.apache.spark.sql.catalyst.analysis.NoSuchTableException;
import org.apache.spark.sql.connector.catalog.Identifier;
import org.apache.spark.sql.connector.catalog.NamespaceChange;
import org.apache.spark.sql.connector.catalog.SupportsNamespaces;
import org.apache.spark.sql.connector.catalog.Table;
import org.apache.spark.sql.connector.catalog.TableCatalog;
import org.apache.spark.sql.connector.catalog.TableChange;
import org.apache.spark.sql.delta.catalog.DeltaCatalog;
import org.apache.spark.sql.util.CaseInsensitiveStringMap;

/**
 * Lets Spark reach Unity Catalog without Unity's connector.
 *
 * <p>Delta reads, creates and commits to catalog-managed tables with a client of its own, which it
 * turns on for a catalog class of this name. It leaves everything else to the catalog behind it.
 */
public class UCSingleCatalog extends DeltaCatalog {
  @Override
  public void initialize(String name, CaseInsensitiveStringMap options) {
    setDelegateCatalog(new Empty(name));
    super.initialize(name, options);
  }

  /** Has no tables and changes nothing, so that only Delta's own client can make a test pass. */
  record Empty(String name) implements TableCatalog, SupportsNamespaces {
    private static RuntimeException refusal() {
      return new UnsupportedOperationException("this needs Unity's own Spark connector");
    }

    public void initialize(String name, CaseInsensitiveStringMap options) {}

    public Table loadTable(Identifier table) throws NoSuchTableException {
      throw new NoSuchTableException(table);
    }

    public Identifier[] listTables(String[] schema) { throw refusal(); }

    public Table alterTable(Identifier table, TableChange... changes) { throw refusal(); }

    public boolean dropTable(Identifier table) { throw refusal(); }

    public void renameTable(Identifier from, Identifier to) { throw refusal(); }

    public String[][] listNamespaces() { throw refusal(); }

    public String[][] listNamespaces(String[] parent) { throw refusal(); }

    public Map<String, String> loadNamespaceMetadata(String[] schema) { throw refusal(); }

    public void createNamespace(String[] schema, Map<String, String> metadata) { throw refusal(); }

    public void alterNamespace(String[] schema, NamespaceChange... changes) { throw refusal(); }

    public boolean dropNamespace(String[] schema, boolean cascades) { throw refusal(); }
  }
}
