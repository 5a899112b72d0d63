package model

import (
	"context"
	"errors"
	"slices"
)

// ErrElsewhere means that this replica does not run the app now, and has done nothing. The one that does can be asked.
var ErrElsewhere = errors.New("this replica does not run the app")

// sentinels are the errors that keep their identity between replicas. Releases send their positions.
var sentinels = []error{ErrElsewhere, ErrOvertaken, context.DeadlineExceeded}

// Failure is an error on its way from one replica to another.
type Failure struct {
	Text, Headline string
	Code           Code
	InvalidSpec    bool
	Sentinels      []int
}

// FailureOf is nil for nil.
func FailureOf(err error) *Failure {
	if err == nil {
		return nil
	}
	f := &Failure{Text: err.Error(), Headline: Headline(err), Code: CodeOf(err), InvalidSpec: IsInvalidSpec(err)}
	for i, sentinel := range sentinels {
		if errors.Is(err, sentinel) {
			f.Sentinels = append(f.Sentinels, i)
		}
	}
	return f
}

type receivedError struct{ *Failure }

func (e receivedError) Error() string { return e.Text }

func (e receivedError) Is(target error) bool {
	return slices.ContainsFunc(e.Sentinels, func(i int) bool { return i >= 0 && i < len(sentinels) && errors.Is(sentinels[i], target) })
}

// Err is nil for nil.
func (f *Failure) Err() error {
	if f == nil {
		return nil
	}
	var err error = codedError{receivedError{f}, f.Code}
	if f.InvalidSpec {
		err = InvalidSpec(err)
	}
	if f.Headline != "" {
		err = WithHeadline(err, "%s", f.Headline)
	}
	return err
}
