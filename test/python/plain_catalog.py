"""A DuckDB that has the compactor but no DuckLake, and a lake's catalog attached as a plain database."""

from harness import connect, literal


class PlainCatalog:
    """Lives in a child process, which keeps DuckDB's copy of SQLite apart from Python's."""

    def __init__(self, *scanners):
        self.con = connect(*scanners, "lake_compactor")

    def records(self, statements):
        rows = self.con.execute(statements).fetchall()
        names = [column[0] for column in self.con.description]
        return [dict(zip(names, row, strict=True)) for row in rows]

    def attach(self, address, name="plain"):
        self.con.execute(f"ATTACH {literal(address)} AS {name}")

    def detach(self, name="plain"):
        self.con.execute(f"DETACH DATABASE IF EXISTS {name}")

    def copy_to_file(self, dsn, path):
        """Makes a DuckDB file with the tables, keys and rows of a PostgreSQL database."""
        self.attach(f"postgres:{dsn}", "server")
        self.attach(path, "file")
        for table, definition in self._tables("server", "public"):
            columns = definition[definition.index("(") :]
            self.con.execute(f"CREATE TABLE file.{table} {columns} INSERT INTO file.{table} FROM server.{table}")
        self.detach("server")
        self.detach("file")

    def copy_from_file(self, path, dsn):
        """Puts the tables of a DuckDB file back into the PostgreSQL database."""
        self.attach(f"postgres:{dsn}", "server")
        self.attach(path, "file")
        self.con.execute("BEGIN")
        for table, definition in self._tables("file", "main"):
            self.con.execute(f"CREATE TABLE IF NOT EXISTS server.{table} {definition[definition.index('(') :]}")
            self.con.execute(f"DELETE FROM server.{table}; INSERT INTO server.{table} FROM file.{table}")
        self.con.execute("COMMIT")
        self.detach("server")
        self.detach("file")

    def _tables(self, database, schema):
        query = "SELECT table_name, sql FROM duckdb_tables() WHERE database_name = ? AND schema_name = ?"
        return self.con.execute(query, [database, schema]).fetchall()
