package diff

import (
	"context"

	"headway/syncer/internal/kube/fields"
)

// Pick returns the fields of obj that a jq expression names, under the limits of ignoreDifferences.
// An error's text follows the expression as its subject.
func Pick(ctx context.Context, expression string, obj map[string]any) ([]fields.Path, error) {
	return evaluate(ctx, expression, obj)
}
