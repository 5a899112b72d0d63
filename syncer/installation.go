package syncer

import (
	"context"
	"maps"
	"slices"

	"headway/syncer/internal/config/settings"
	"headway/syncer/internal/script/links"
	"headway/syncer/model"
)

// Installation returns the settings that clients need in order to render and compare as Headway does.
func (s *Settings) Installation() model.Installation {
	snapshot := s.feed.Snapshot()
	return model.Installation{
		TrackingMethod: string(snapshot.Tracking.Method), LabelKey: snapshot.Tracking.LabelKey, InstallationID: snapshot.Tracking.InstallationID,
		KustomizeBuildOptions: snapshot.KustomizeBuildOptions, Overrides: snapshot.Overrides(),
		AppsInAnyNamespace: len(s.feed.AppNamespaces().Patterns()) > 0, Impersonate: snapshot.Impersonate,
	}
}

// NotificationKeys returns those of argocd-notifications-cm, sorted.
func (s *Settings) NotificationKeys() []string {
	return slices.Sorted(maps.Keys(s.feed.Snapshot().ConfigMap(settings.NotificationsName)))
}

// DefinesLinks reports whether argocd-cm has a key of deep links.
func (s *Settings) DefinesLinks(key string) bool {
	return s.feed.Snapshot().ConfigMap(settings.ConfigName)[key] != ""
}

// Links returns those that a key of argocd-cm, such as application.links, defines for a subject.
func (s *Settings) Links(ctx context.Context, key string, subject model.LinkSubject) ([]model.DeepLink, error) {
	return links.Of(ctx, s.feed.Snapshot().ConfigMap(settings.ConfigName)[key], subject)
}
