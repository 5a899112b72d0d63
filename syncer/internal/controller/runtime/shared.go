package runtime

import (
	"context"
	"log/slog"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"headway/syncer/changes"
	"headway/syncer/internal/kube"
)

// Shared is what the controllers of one engine have in common.
type Shared struct {
	Watchdog *Watchdog
	Log      *slog.Logger
	// Changed is notified of every change of anything that a page shows or a request waits for.
	Changed changes.Broadcast
	// Follow and Get reach the control cluster.
	Follow func(context.Context, kube.FollowSpec) error
	Get    func(context.Context, kube.Key) (*unstructured.Unstructured, error)
}
