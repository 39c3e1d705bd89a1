package stores

import "strings"

// The names of the serdes of windowed keys begin with these.
const (
	TimeWindowFormat    = "window:"
	SessionWindowFormat = "session:"
)

// WindowSuffix returns how many bytes at the end of a key in that format hold
// its window. Such a key is partitioned by what comes before them.
func WindowSuffix(format string) int {
	switch {
	case strings.HasPrefix(format, TimeWindowFormat):
		return 8
	case strings.HasPrefix(format, SessionWindowFormat):
		return 16
	}
	return 0
}
