package syncer

import (
	"context"
	"slices"

	"headway/syncer/internal/config/project"
	"headway/syncer/internal/kube"
)

// namespaces gives the globs or /regexps/ for the namespaces that are enabled beside the control namespace.
type namespaces func() []string

// appNamespaces prefers the flag, as Argo CD does.
func (e *Engine) appNamespaces() []string {
	if len(e.config.AppNamespaces) > 0 {
		return e.config.AppNamespaces
	}
	return e.settings.Snapshot().Params.AppNamespaces
}

func (e *Engine) setNamespaces() []string { return e.settings.Snapshot().Params.SetNamespaces }

func (e *Engine) runsIn(enabled namespaces, namespace string) bool {
	return namespace == e.config.Namespace || project.MatchNamespace(enabled(), namespace)
}

// idPrefix goes before the name of an app or a set to make its ID.
func (e *Engine) idPrefix(namespace string) string {
	if namespace == e.config.Namespace {
		return ""
	}
	return namespace + "_"
}

// followIn watches the control namespace, or all if others are enabled. It lists anew when those change.
func (e *Engine) followIn(enabled namespaces) func(context.Context, kube.FollowSpec) error {
	return func(ctx context.Context, spec kube.FollowSpec) error {
		for ctx.Err() == nil {
			patterns := enabled()
			if spec.Namespace = e.config.Namespace; len(patterns) > 0 {
				spec.Namespace = ""
			}
			following, stop := context.WithCancel(ctx)
			go func() {
				defer stop()
				_ = e.await(following, func() bool { return !slices.Equal(enabled(), patterns) }) // Either way the watch ends.
			}()
			err := e.home.Follow(following, spec)
			if stop(); err != nil {
				return err
			}
		}
		return nil
	}
}
