package sqlsink

import (
	"context"
	"database/sql"
	"errors"
	"strconv"
	"time"
)

// Dialect is a kind of database.
type Dialect int

// The dialects.
const (
	Postgres Dialect = iota + 1
	SQLite
)

// Schema returns the statements that create the sink's own tables. The sink runs
// them if the tables are missing; put them in a migration where it may not.
func (Dialect) Schema() string { return createOffsets + ";\n" + createFailures + ";\n" }

// limitTime has the server end tx if its owner freezes, which frees its locks.
// The idle timeout misses a client that froze in the middle of sending a
// statement; from PostgreSQL 17 on, transaction_timeout covers that.
func (d Dialect) limitTime(ctx context.Context, tx *sql.Tx, idle, total time.Duration) error {
	if d != Postgres {
		return nil
	}
	_, err := tx.ExecContext(ctx, `SELECT set_config('idle_in_transaction_session_timeout', $1, true),
		CASE WHEN current_setting('transaction_timeout', true) IS NOT NULL THEN set_config('transaction_timeout', $2, true) END`,
		strconv.FormatInt(idle.Milliseconds(), 10), strconv.FormatInt(2*total.Milliseconds(), 10))
	return err
}

// verify fails if tx could not commit. PostgreSQL answers the COMMIT of a spoiled
// transaction without an error code, which would look like a lost connection.
func (d Dialect) verify(ctx context.Context, tx *sql.Tx) error {
	if d != Postgres {
		return nil
	}
	_, err := tx.ExecContext(ctx, "SET CONSTRAINTS ALL IMMEDIATE")
	return err
}

// blame says whose fault an error is.
type blame int

const (
	unclear     blame = iota // the database gave no error code
	onDatabase               // it is away, busy or full: wait
	onRecord                 // it refuses these values
	onStatement              // it would refuse any values: stop
)

func (d Dialect) blame(err error) blame {
	var postgres interface{ SQLState() string }
	var sqlite interface{ Code() int }
	switch {
	case d == Postgres && errors.As(err, &postgres):
		return blamePostgres(postgres.SQLState())
	case d == SQLite && errors.As(err, &sqlite):
		return blameSQLite(sqlite.Code())
	}
	return unclear
}

func blamePostgres(state string) blame {
	if state == "25P02" { // an error was swallowed, and has spoiled the transaction
		return onRecord
	}
	switch state[:min(2, len(state))] {
	case "08", "28", "3D", // connection, login, no such database
		"0A", "26", // a prepared statement is outdated or gone
		"25", "40", "55", "72", // read-only, timed out, deadlock, serialization, lock, old snapshot
		"53", "57", "58", "F0", "HV", "XX": // resources, shutdown or cancellation, faults of the server
		return onDatabase
	case "42", "3F": // syntax, permission, no such table or schema
		return onStatement
	}
	return onRecord // bad data, constraints, size limits, and whatever a trigger raises
}

func blameSQLite(code int) blame {
	const generic, corrupt, tooBig, constraint, mismatch, misuse, auth, outOfRange, notADatabase = 1, 11, 18, 19, 20, 21, 23, 25, 26
	switch code & 0xff { // the rest is the extended code
	case tooBig, constraint, mismatch:
		return onRecord
	case generic, corrupt, misuse, auth, outOfRange, notADatabase:
		return onStatement
	}
	return onDatabase
}
