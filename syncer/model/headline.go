package model

import (
	"fmt"
	"slices"
	"strings"
)

type headlinedError struct {
	error
	headline string
}

func (e headlinedError) Unwrap() error { return e.error }

// WithHeadline gives an error the words that Argo CD has for it, which scripts match. Its own text stays as it is. err may be nil.
func WithHeadline(err error, format string, args ...any) error {
	if err == nil {
		return nil
	}
	return headlinedError{err, fmt.Sprintf(format, args...)}
}

// Headline returns the headlines in an error, the outermost first. It is empty for most errors.
func Headline(err error) string {
	switch err := err.(type) { //nolint:errorlint // This walks the chain.
	case headlinedError:
		return JoinNonEmpty(": ", err.headline, Headline(err.error))
	case interface{ Unwrap() error }:
		return Headline(err.Unwrap())
	case interface{ Unwrap() []error }:
		var all []string
		for _, inner := range err.Unwrap() {
			all = append(all, Headline(inner))
		}
		return JoinNonEmpty("; ", all...)
	}
	return ""
}

// Headlined is an error's text for an Application's status or the API: Argo CD's words, and then Headway's.
func Headlined(err error) string { return JoinNonEmpty(": ", Headline(err), err.Error()) }

// JoinNonEmpty is strings.Join of the parts that are not empty.
func JoinNonEmpty(separator string, parts ...string) string {
	return strings.Join(slices.DeleteFunc(slices.Clone(parts), func(part string) bool { return part == "" }), separator)
}
