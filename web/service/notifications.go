package service

import (
	"context"

	"headway/syncer/model"
)

// NotificationEngine sends notifications.
type NotificationEngine interface {
	NotificationStatus() model.Notifications
	SendTest(ctx context.Context, service, recipient string) error
}

// Notifications are the services of argocd-notifications-cm.
type Notifications struct{ engine NotificationEngine }

// Status needs the permission to see the system, as its problems name any app.
func (s *Notifications) Status(ctx context.Context) (model.Notifications, error) {
	if err := ReadNotifications.check(ctx); err != nil {
		return model.Notifications{}, err
	}
	return s.engine.NotificationStatus(), nil
}

// SendTest returns once the service has answered.
func (s *Notifications) SendTest(ctx context.Context, service, recipient string) error {
	err := SendTest.check(ctx)
	if err == nil {
		err = s.engine.SendTest(ctx, service, recipient)
	}
	return audited(ctx, SendTest.on("", model.JoinNonEmpty(" to ", service, recipient)), err)
}
