package notify

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"headway/syncer/api"
	"headway/syncer/internal/config/settings"
	"headway/syncer/internal/notify/engine"
	"headway/syncer/internal/notify/outbox"
)

const servicePrefix = "Notification service "

func serviceLane(name string) string { return servicePrefix + name }

// courier delivers the messages of the outbox, by the settings as they are at that time.
type courier struct {
	config *Config
	setup  func() *setup
	series *series
}

// open returns the means to deliver one lane's messages.
func (c *courier) open() outbox.Deliver[letter] {
	senders := map[bool]engine.Sender{}
	return func(ctx context.Context, body *letter) error {
		s := c.setup()
		switch {
		case body.Status != nil:
			return c.setStatus(ctx, s, body.Status)
		case body.Pull != nil:
			return c.reportPlan(ctx, s, body.Pull)
		case body.Notification == nil:
			return outbox.Own(errors.New("a newer release of Headway saved it"))
		case s.engine == nil:
			return fmt.Errorf("%s is missing or empty", settings.NotificationsName)
		}
		threads := slices.ContainsFunc(slices.Collect(maps.Values(s.engine.Data)), func(text string) bool { return strings.Contains(text, "groupingKey") })
		if _, ok := senders[threads]; !ok {
			senders[threads] = engine.NewSender(threads)
		}
		return c.send(ctx, s, senders[threads], body.Notification)
	}
}

func (c *courier) send(ctx context.Context, s *setup, sender engine.Sender, n *notification) error {
	app := &api.Application{}
	err := json.Unmarshal(n.Subject.App, app)
	if err == nil {
		err = sender.Send(ctx, s.engine, n.Subject, n.Templates, n.To, askRepositories(c.config.Repositories, app))
	}
	if ctx.Err() == nil {
		c.series.delivered(n.Trigger, n.To.Service, err == nil)
	}
	if errors.Is(err, engine.ErrTemplate) {
		return outbox.Own(err)
	}
	return err
}
