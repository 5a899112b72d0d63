package pages

import (
	"cmp"
	"strings"

	"github.com/a-h/templ"

	"headway/syncer/api"
	"headway/syncer/model"
	"headway/syncer/pattern"
	"headway/views"
	"headway/web/service"
)

// The types of api.Certificate.
const sshKey, tlsCertificate = "ssh", "https"

func hostsPage(v *visit) (views.Page, error) {
	all, err := v.service.Trust.Certificates(v.ctx, model.CertificateFilter{})
	denied := func(use service.UseCase) string { return unless(use.Allowed(v.ctx), use.Permission) }
	rows := map[string][]views.HostRow{}
	for _, c := range all {
		rows[c.Type] = append(rows[c.Type], views.HostRow{Certificate: c, Remove: views.Action{
			Label: "Remove", Style: views.Danger, Denied: denied(service.RemoveCertificates),
			Dialog: views.With(hostsPath+"/remove", "type", c.Type, "host", c.ServerName, "sort", views.When(c.Type == sshKey, c.SubType)),
		}})
	}
	return views.Page{Title: "Hosts", Body: views.Hosts(rows[sshKey], rows[tlsCertificate],
		views.Action{ID: "add-host-key", Label: "Add SSH host keys", Dialog: views.With(hostsPath+"/add", "type", sshKey), Denied: denied(service.AddCertificates)},
		views.Action{ID: "add-authority", Label: "Add a CA", Dialog: views.With(hostsPath+"/add", "type", tlsCertificate), Denied: denied(service.AddCertificates)},
	)}, err
}

func hostWarnings(v *visit) []string {
	return gitWarnings(v, model.Setting{Kind: cmp.Or(views.When(v.field("type") == sshKey, model.SettingKnownHosts), model.SettingCertificates)})
}

func askAddHost(v *visit) (templ.Component, error) {
	title, fields := "Add a certificate authority", []views.Field{
		{Name: "host", Label: "Host", Hint: "Its name alone, with no port.", Required: true},
		{Kind: views.Lines, Name: "data", Label: "Certificates, as PEM", Required: true},
	}
	if v.field("type") == sshKey {
		title, fields = "Add SSH host keys", []views.Field{
			{Kind: views.Lines, Name: "data", Label: "Lines of a known_hosts file", Hint: "As ssh-keyscan prints them. Check them against the host's published fingerprints.", Required: true},
		}
	}
	fields = append(fields, views.Field{Kind: views.Tick, Name: "replace", Label: "Replace what is known of this host"})
	return views.FormDialog(views.Form{
		Dialog: views.Dialog{Title: title, Submit: "Add", Post: views.With(hostsPath+"/add", "type", v.field("type"))},
		Groups: []views.FieldGroup{{Fields: fields}}, Warnings: hostWarnings(v),
	}), nil
}

func addHost(v *visit) (outcome, error) {
	given := []api.Certificate{{Type: tlsCertificate, ServerName: v.field("host"), Data: []byte(v.text("data") + "\n")}}
	if v.field("type") == sshKey {
		given = nil
		for _, line := range v.lines("data") {
			switch words := strings.Fields(line); {
			case strings.HasPrefix(line, "#"):
			case len(words) < 3:
				return outcome{}, model.Errorf(model.Invalid, "each line needs a host, a key type and a key")
			default:
				given = append(given, api.Certificate{Type: sshKey, ServerName: words[0], SubType: words[1], Data: []byte(words[2])})
			}
		}
	}
	added, err := v.service.Trust.AddCertificates(v.ctx, given, v.flag("replace"))
	return outcome{said: cmp.Or(views.When(len(added) == 0, "All of that was known already."), "Added "+views.Count(len(added), "entry")+".")}, err
}

func askRemoveHost(v *visit) (templ.Component, error) {
	what := cmp.Or(views.When(v.field("type") == sshKey, "its "+v.field("sort")+" key"), "any of its certificate authorities")
	return views.Confirm(views.Confirmation{
		Dialog: views.Dialog{
			Title: "Stop trusting " + v.field("host"), Submit: "Remove", Destroys: true,
			Post: views.With(hostsPath+"/remove", "type", v.field("type"), "host", v.field("host"), "sort", v.field("sort")),
		},
		Text: "Headway no longer accepts " + what + ". Apps may then be unable to read its repositories.", Warnings: hostWarnings(v),
	}), nil
}

func removeHost(v *visit) (outcome, error) {
	removed, err := v.service.Trust.RemoveCertificates(v.ctx, model.CertificateFilter{Host: pattern.Quote(v.field("host")), Type: v.field("type"), SubType: v.field("sort")})
	if err == nil && len(removed) == 0 {
		err = model.Errorf(model.NotFound, "nothing was removed, as there is no such entry")
	}
	return outcome{said: "Removed " + views.Count(len(removed), "entry") + "."}, err
}
