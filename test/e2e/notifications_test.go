package e2e

import (
	"encoding/json"
	"fmt"
	"maps"
	"net"
	"net/http"
	"slices"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"headway/syncer/api"
	"headway/syncer/model"
	"headway/test/e2e/harness"
	"headway/test/sandbox/gitserver"
	"headway/test/sandbox/receiver"
	"headway/test/sandbox/scope"
)

const (
	hookToken    = "marker-of-the-hook"
	argoNotified = "notified.notifications.argoproj.io"
)

// notificationSettings have the services "hook" and "email", and triggers in the style of Argo CD's catalog.
func notificationSettings(to *receiver.Receiver, more map[string]string) string {
	host, port, _ := net.SplitHostPort(to.SMTP)
	template := func(word string) string {
		return fmt.Sprintf(`email: {subject: "%[1]s {{.app.metadata.name}}"}
message: "{{.app.status.operationState.syncResult.revision}}"
webhook:
  hook:
    method: POST
    path: /%[1]s
    body: |
      {{.app.metadata.name}} {{.app.status.operationState.syncResult.revision}} {{.context.argocdUrl}} {{call .strings.ToUpper .appProject.metadata.name}}
      {{(call .repo.GetCommitMetadata .app.status.operationState.syncResult.revision).Message}} {{(call .repo.GetAppDetails).Type}}
`, word)
	}
	data := map[string]string{
		"context":              "argocdUrl: https://cd.example.com",
		"service.webhook.hook": "url: " + to.URL + "/$token\nheaders: [{name: Authorization, value: Bearer $token}]",
		"service.email":        fmt.Sprintf("{host: %s, port: %s, from: headway@example.com}", host, port),
		"trigger.on-deployed": `- when: app.status.operationState != nil and app.status.operationState.phase in ['Succeeded'] and app.status.health.status == 'Healthy' and !time.Parse(app.status.operationState.finishedAt).After(time.Now())
  oncePer: app.status.operationState?.syncResult?.revision
  send: [deployed]`,
		"trigger.on-sync-failed": "- {when: \"app.status.operationState.phase in ['Error', 'Failed']\", send: [failed]}",
		"trigger.on-deleted":     "- {when: app.metadata.deletionTimestamp != nil, oncePer: app.metadata.name, send: [deleted]}",
		"template.deployed":      template("deployed"),
		"template.failed":        template("failed"),
		"template.deleted":       "webhook: {hook: {method: POST, path: /deleted, body: '{{.app.metadata.name}}'}}",
	}
	maps.Copy(data, more)
	text, _ := json.Marshal(data) // Strings always can be.
	return harness.Documents(
		"{apiVersion: v1, kind: Secret, metadata: {name: argocd-notifications-secret}, stringData: {token: "+hookToken+"}}",
		"apiVersion: v1\nkind: ConfigMap\nmetadata: {name: argocd-notifications-cm}\ndata: "+string(text),
	)
}

func subscribe(trigger, service, recipient string) harness.AppOption {
	return harness.Annotate("notifications.argoproj.io/subscribe."+trigger+"."+service, recipient)
}

func awaitMessage(h *harness.Headway, from *receiver.Receiver, words ...string) string {
	h.Eventually(fmt.Sprintf("a message with %q", words), func() bool { return len(from.With(words...)) > 0 })
	return from.With(words...)[0]
}

func outboxOf(t *testing.T, h *harness.Headway) []corev1.Secret {
	list, err := h.Kube.Typed.CoreV1().Secrets(h.Namespace).List(t.Context(), metav1.ListOptions{LabelSelector: "headway/outbox"})
	scope.Check(t, err)
	return list.Items
}

func awaitOutbox(t *testing.T, h *harness.Headway, count int) {
	h.Eventually(fmt.Sprint("the outbox to hold ", count), func() bool { return len(outboxOf(t, h)) == count })
}

// headlines are the first lines of messages, which name their trigger.
func headlines(messages []string) (lines []string) {
	for _, message := range messages {
		line, _, _ := strings.Cut(message, "\n")
		lines = append(lines, strings.ReplaceAll(strings.TrimSuffix(line, " Bearer "+hookToken), "/"+hookToken, ""))
	}
	return lines
}

const rejectedManifest = "{apiVersion: v1, kind: ConfigMap, metadata: {name: NOT_A_NAME}}"

func TestEachEventIsDeliveredOnceThroughAKillAnOutageAndAFailover(t *testing.T) {
	t.Parallel()
	to := receiver.Start(t)
	h := harness.Start(t, harness.Options{Setup: notificationSettings(to, map[string]string{
		"subscriptions": "[{recipients: ['email:ops@example.com'], triggers: [on-deployed, on-sync-failed]}]",
	})})
	app := h.SyncedApp(harness.Files{"a.yaml": harness.ConfigMap("a", "1")}, harness.AutoSync, harness.Cascade,
		subscribe("on-deployed", "hook", ""), subscribe("on-sync-failed", "hook", ""), subscribe("on-deleted", "hook", ""))
	awaitMessage(h, to, "/deployed Bearer "+hookToken, app.Repo.Head(), "https://cd.example.com DEFAULT", "Directory")
	awaitMessage(h, to, "MAIL ops@example.com deployed "+app.Name, app.Repo.Head())
	awaitOutbox(t, h, 0)

	// The failure is over before the receiver is back, so only the outbox knows of it.
	to.Set(receiver.Down)
	app.CommitAndWait(harness.Files{"bad.yaml": rejectedManifest})
	awaitOutbox(t, h, 2)
	earlier := app.WaitFor("record the failure", func(a *api.Application) bool { return strings.Contains(a.Annotations[argoNotified], "on-sync-failed") }).Annotations
	fixed := app.Push(gitserver.Change{Message: "Take the bad name out", Remove: []string{"bad.yaml"}, Write: harness.Files{"a.yaml": harness.ConfigMap("a", "2")}})
	awaitOutbox(t, h, 4)
	awaitShown(h, h.Admin(), "/system", "Notification service hook", "403", "Notification service email", "451")
	if h.Metric(`argocd_notifications_deliveries_total{service="hook",succeeded="false"`) == 0 {
		t.Error("no metric counts the failures")
	}
	for _, text := range []string{h.Admin().Get("/system"), h.Admin().Get("/settings/notifications"), h.Log(), fmt.Sprint(outboxOf(t, h))} {
		if strings.Contains(text, hookToken) {
			t.Errorf("the token shows in %.2000s", text)
		}
	}
	// It is as if the process had died between saving the last messages and recording them.
	h.Kill()
	app.Update(harness.Annotate(argoNotified, earlier[argoNotified]), harness.Annotate(api.AnnotationNotified, earlier[api.AnnotationNotified]))
	h.Start()
	awaitShown(h, h.Admin(), "/system", "Notification service hook", "403")

	standby := harness.Start(t, harness.Options{Namespace: h.Namespace})
	h.Stop()
	to.Set(receiver.Up)
	awaitMessage(standby, to, "/deployed", fixed, "Take the bad name out")
	awaitOutbox(t, standby, 0)
	app.DeleteApp()
	awaitMessage(standby, to, "/deleted", app.Name)
	awaitOutbox(t, standby, 0)

	wantNames(t, "the requests", headlines(to.With("POST ")), "POST /deployed", "POST /failed", "POST /deployed", "POST /deleted")
	mail := "MAIL ops@example.com %s " + app.Name
	wantNames(t, "the mails", headlines(to.With("MAIL ")), fmt.Sprintf(mail, "deployed"), fmt.Sprintf(mail, "failed"), fmt.Sprintf(mail, "deployed"))
}

func TestStuckIsSentOnceWithItsCauseAndRecoveredFollows(t *testing.T) {
	t.Parallel()
	to, dead := receiver.Start(t), receiver.Start(t)
	dead.Set(receiver.Hanging)
	h := harness.Start(t, harness.Options{Setup: harness.Documents(
		notificationSettings(to, map[string]string{"service.webhook.dead": "url: " + dead.URL, "service.slack": "{token: $token, apiURL: '" + to.URL + "/slack/'}"}),
		strings.Replace(openProject("shop"), "{name: shop}", `{name: shop, annotations: {
  notifications.argoproj.io/subscribe.on-stuck.hook: "", notifications.argoproj.io/subscribe.on-recovered.hook: "",
  notifications.argoproj.io/subscribe.on-stuck.dead: "", notifications.argoproj.io/subscribe.on-stuck.slack: oncall}}`, 1),
	)})
	files := func(image string) harness.Files {
		return harness.Files{"web.yaml": harness.Deployment("web", image), "a.yaml": harness.ConfigMap("a", image, harness.Wave(1))}
	}
	app := h.SyncedApp(files("shop:1"), harness.AutoSync, func(a *api.Application) { a.Spec.Project = "shop" })
	app.Commit(files("shop:2-missing"))

	_, body, _ := strings.Cut(awaitMessage(h, to, `"on-stuck"`), "\n")
	var got struct {
		URL, Text string
		Stuck     struct {
			Code, Since     string
			Chain, Remedies []string
		}
	}
	scope.Check(t, json.Unmarshal([]byte(body), &got))
	if got.Stuck.Code != "ImagePull" || got.Stuck.Since == "" || len(got.Stuck.Remedies) == 0 || got.Stuck.Chain[0] != "Deployment "+app.Namespace+"/web" ||
		got.URL != "https://cd.example.com/apps/"+app.Name || !harness.HoldsAll(got.Text, "Deployment web > Pod web-", "shop:2-missing", "Since: ", "Remedy: ", got.URL) {
		t.Errorf("the message is %s", body)
	}
	awaitMessage(h, to, "/slack/chat.postMessage", "channel=oncall", "2-missing")
	h.Eventually("a Warning Event with the cause", func() bool {
		events, err := h.Kube.Typed.CoreV1().Events(h.Namespace).List(t.Context(), metav1.ListOptions{FieldSelector: "reason=Stuck,type=Warning"})
		return err == nil && len(events.Items) > 0 && strings.Contains(events.Items[0].Message, "shop:2-missing")
	})
	if log := h.Log(); !harness.HoldsAll(log, `"msg":"operation started"`, `"msg":"operation ended"`, `"phase":"Succeeded"`) || strings.Count(log, `"code":"ImagePull"`) != 1 {
		t.Errorf("the log is %s", log)
	}

	// Neither a restart nor another pod is another cause.
	awaitOutbox(t, h, 1)
	h.Restart()
	for _, pod := range app.List("Pod") {
		app.Delete("Pod/" + pod.GetName())
	}
	awaitShown(h, h.Admin(), appRoute(app, "/state"), `"trouble"`, "shop:2-missing")
	app.Commit(files("shop:3"))
	awaitMessage(h, to, `"on-recovered"`, "has recovered", "shop:2-missing")
	if all := to.With(`"trigger":`); len(all) != 2 || dead.Tries() == 0 {
		t.Errorf("the service that hangs got %d tries, and the other %q", dead.Tries(), all)
	}

	app.Commit(files("shop:2-missing"))
	h.Eventually("the same fault to be news again", func() bool { return len(to.With(`"on-stuck"`)) == 2 })
}

func TestBesideArgoCDNothingIsSentTwiceAndATakeoverSendsNothingOld(t *testing.T) {
	t.Parallel()
	to := receiver.Start(t)
	h := harness.Start(t, harness.Options{})
	subscriptions := []harness.AppOption{harness.AutoSync, subscribe("on-deployed", "hook", ""), subscribe("on-stuck", "hook", "")}
	old := h.SyncedApp(harness.Files{"a.yaml": harness.ConfigMap("a", "1")}, subscriptions...)
	broken := h.NewApp(harness.Files{"bad.yaml": rejectedManifest}, subscriptions...)
	failed := broken.WaitOperation("fail", func(state *api.OperationState) bool { return state.Phase == api.Failed })
	h.Eventually("that second to pass", func() bool { return metav1.Now().Unix() > failed.FinishedAt.Unix() })
	h.Stop()

	h.Kube.Apply(notificationSettings(to, nil))
	h.Start()
	remembers := func(app *harness.App, text string) {
		app.WaitFor("record "+text, func(a *api.Application) bool { return strings.Contains(fmt.Sprint(a.Annotations), text) })
	}
	remembers(old, old.Repo.Head()+":on-deployed:[0].")

	h.Kube.Apply(argoWorkload("notifications-controller", 1))
	remembers(old, "besideArgo")
	beside := old.Commit(harness.Files{"a.yaml": harness.ConfigMap("a", "2")})
	old.WaitSynced()
	stuck := h.NewApp(harness.Files{"web.yaml": harness.Deployment("web", "shop:missing")}, subscriptions...)
	awaitMessage(h, to, `"on-stuck"`, stuck.Name)

	h.Kube.Delete("Deployment/argocd-notifications-controller")
	remembers(old, beside+":on-deployed:[0].")
	awaitMessage(h, to, "/deployed", old.Commit(harness.Files{"a.yaml": harness.ConfigMap("a", "3")}))
	if all := to.With(); len(all) != 2 {
		t.Errorf("want one message on the stuck app and one on the last commit, got %q", all)
	}
}

func TestBrokenNotificationSettingsShowAndStopNothingElse(t *testing.T) {
	browserTest(t)
	to := receiver.Start(t)
	h := harness.Start(t, harness.Options{Setup: harness.Documents(
		harness.Settings(map[string]string{"users.anonymous.enabled": "true"}),
		"{apiVersion: v1, kind: ConfigMap, metadata: {name: argocd-rbac-cm}, data: {policy.default: 'role:readonly'}}",
		notificationSettings(to, map[string]string{
			"trigger.unreadable": "- when: app.status ===", "trigger.fails": "- {when: app.statuz.health == 1, send: [deleted]}",
			"trigger.endless": "- {when: 'true', send: [endless]}", "template.endless": "message: '{{range until 100000}}{{range until 100000}}{{end}}{{end}}'",
			"service.pigeon": "{}", "service.webhook.unset": "url: $absent",
		}),
	)})
	app := h.SyncedApp(harness.Files{"a.yaml": harness.ConfigMap("a", "1")},
		subscribe("endless", "hook", ""), subscribe("fails", "hook", ""), subscribe("absent", "hook", ""),
		subscribe("on-deployed", "hook", to.URL+"/elsewhere"), subscribe("on-deployed", "absent", ""))
	awaitMessage(h, to, "/deployed", app.Name)
	tab := adminTab(t, h, "/system")
	tab.See("main", "trigger.unreadable", "trigger.fails", "service.pigeon", "no key absent", `trigger "absent"`, `service "absent"`, "endless of "+app.Name, "did not end")
	if problems := h.Metric("headway_notification_problems"); problems != 6 {
		t.Errorf("the metric counts %v problems, want 6", problems)
	}

	tab.Go("/settings/notifications")
	tab.Click("tr[id^=service-]:first-child a", "Send a test")
	tab.Type("[name=recipient]", "ops@example.com")
	submitDialog(tab)
	awaitMessage(h, to, "MAIL ops@example.com This is a test")

	const route = "/api/v1/system/notifications/test"
	if reply := h.Anonymous().Do(http.MethodPost, route, `{"service": "hook"}`); reply.Code/100 != 4 || len(to.With("test", "POST")) > 0 {
		t.Errorf("a reader's test got %d", reply.Code)
	}
	to.Set(receiver.Down)
	if reply := h.Admin().Do(http.MethodPost, route, `{"service": "hook"}`); reply.Code == http.StatusOK || !strings.Contains(reply.Body, "403") || strings.Contains(reply.Body, hookToken) {
		t.Errorf("a test that is refused got %d %s", reply.Code, reply.Body)
	}
	var status model.Notifications
	h.Admin().JSON(http.MethodGet, "/api/v1/system/notifications", nil, &status)
	if len(to.With("elsewhere")) > 0 || !slices.ContainsFunc(status.Services, func(s model.NotificationService) bool { return s.Name == "hook" && s.Waiting == 1 }) {
		t.Errorf("the services are %+v, and the receiver has %q", status.Services, to.With())
	}
}
