package application

import (
	"errors"

	"headway/syncer/internal/render"
	"headway/syncer/internal/source"
	"headway/syncer/model"
)

// IsOwnError reports whether an error lies in an app's spec or sources, and so would be the same wherever and whenever it was tried.
func IsOwnError(err error) bool {
	code := model.CodeOf(err)
	return !model.IsFault(err) &&
		(errors.As(err, new(*render.Error)) || model.IsInvalidSpec(err) || code == model.NotFound || code == model.Invalid || source.OverLimit(err))
}
