package pages

import (
	"strings"

	"github.com/a-h/templ"

	"headway/views"
	"headway/web/service"
)

const notificationsPath = "/settings/notifications"

func notificationsPage(v *visit) (views.Page, error) {
	status, err := v.service.Notifications.Status(v.ctx)
	page := views.Notifications{Notifications: status, Test: func(name string) views.Action {
		return views.Action{
			Label: "Send a test", Dialog: views.With(notificationsPath+"/test", "service", name),
			Denied: views.When(!service.SendTest.Allowed(v.ctx), lacking(service.SendTest.Permission)),
		}
	}}
	return views.Page{Title: "Notifications", Body: views.NotificationsPage(page)}, err
}

func askTest(v *visit) (templ.Component, error) {
	name := v.form.Get("service")
	return views.SendTest(views.Dialog{Title: "Send a test through " + name, Submit: "Send", Post: views.With(notificationsPath+"/test", "service", name)}), nil
}

func sendTest(v *visit) (outcome, error) {
	name := v.form.Get("service")
	return outcome{said: "The service " + name + " took the test."}, v.service.Notifications.SendTest(v.ctx, name, strings.TrimSpace(v.form.Get("recipient")))
}
