package pages

import (
	"cmp"
	"maps"
	"slices"
	"strings"

	"github.com/a-h/templ"

	"headway/syncer/api"
	"headway/syncer/model"
	"headway/views"
	"headway/web/auth"
	"headway/web/service"
)

// clusterPath names the project "in", as the form's field of that name is where the cluster moves to.
func clusterPath(below, server, project string) string {
	return views.With(clustersPath+below, "cluster", server, "in", project)
}

func chosenCluster(v *visit) service.ClusterID {
	return service.ClusterID{Server: v.field("cluster"), Project: v.field("in")}
}

func clustersPage(v *visit) (views.Page, error) {
	var rows []views.ClusterRow
	for _, c := range v.service.System.Get(v.ctx).Clusters {
		denied := func(p auth.Permission) string { return unless(v.who.CanScoped(p, c.Project, c.Server), p) }
		rows = append(rows, views.ClusterRow{Cluster: c, Actions: []views.Action{
			{Label: "Test", Post: clusterPath("/check", c.Server, c.Project), Denied: denied(auth.GetCluster)},
			{Label: "Edit", Dialog: clusterPath("/edit", c.Server, c.Project), Denied: denied(auth.UpdateCluster)},
			{Label: "Remove", Style: views.Danger, Dialog: clusterPath("/remove", c.Server, c.Project), Denied: denied(auth.DeleteCluster)},
		}})
	}
	add := views.Action{ID: "add-cluster", Label: "Add a cluster", Icon: "plus", Dialog: clustersPath + "/add", Denied: whyNoAdding(v, auth.CreateCluster)}
	return views.Page{Title: "Clusters", Body: views.Clusters(rows, add)}, nil
}

func checkCluster(v *visit) (outcome, error) {
	version, err := v.service.Clusters.Check(v.ctx, chosenCluster(v))
	return outcome{said: "Connected to " + api.Redact(v.field("cluster")) + ", which runs Kubernetes " + version + "."}, err
}

func clusterFields(c api.Cluster) []views.FieldGroup {
	var labels []string
	for _, key := range slices.Sorted(maps.Keys(c.Labels)) {
		labels = append(labels, key+"="+c.Labels[key])
	}
	return []views.FieldGroup{
		{Fields: []views.Field{
			{Kind: views.When(c.Server != "", views.Fixed), Name: "server", Label: "API server URL", Value: c.Server, Required: true},
			{Name: "name", Label: "Name", Value: c.Name},
			{Name: "project", Label: "Project", Hint: "With none, any project may be allowed to use it.", Value: c.Project},
			{Kind: views.Password, Name: "token", Label: "Bearer token"},
			{Kind: views.Lines, Name: "ca", Label: "Certificate authority, as PEM"},
		}},
		{Title: "Client certificate", Fields: []views.Field{
			{Kind: views.Lines, Name: "certificate", Label: "Certificate, as PEM"}, {Kind: views.Lines, Name: "certificate-key", Label: "Its key, as PEM"},
		}},
		{Title: "AWS", Fields: []views.Field{{Name: "aws-cluster", Label: "EKS cluster name"}, {Name: "aws-role", Label: "Role ARN"}}},
		{Title: "Credential program", Fields: []views.Field{
			{Kind: views.Lines, Name: "command", Label: "The program and its arguments", Hint: "One a line, such as argocd-k8s-auth and then gcp."},
		}},
		{Title: "Namespaces and labels", Fields: []views.Field{
			{Kind: views.Lines, Name: "namespaces", Label: "Namespaces", Hint: "One a line. With none, Headway uses all.", Value: strings.Join(c.Namespaces, "\n")},
			{Kind: views.Tick, Name: "cluster-resources", Label: "With namespaces, also manage cluster-wide objects", Value: ticked(c.ClusterResources)},
			{Kind: views.Lines, Name: "labels", Label: "Labels", Hint: "One a line, as key=value. ApplicationSets select by them.", Value: strings.Join(labels, "\n")},
		}},
	}
}

// readCluster leaves the certificate authority, and the credentials, as they are unless the form has others.
func readCluster(v *visit, c *api.NewCluster) error {
	c.Name, c.Project, c.Namespaces, c.ClusterResources, c.Labels = v.field("name"), v.field("project"), v.lines("namespaces"), v.flag("cluster-resources"), nil
	for _, line := range v.lines("labels") {
		key, value, ok := strings.Cut(line, "=")
		if !ok {
			return model.Errorf(model.Invalid, "write each label on one line, as key=value")
		}
		if c.Labels == nil {
			c.Labels = map[string]string{}
		}
		c.Labels[strings.TrimSpace(key)] = strings.TrimSpace(value)
	}
	config, command := &c.Config, v.lines("command")
	if v.field("ca") != "" {
		config.TLS.CAData, config.TLS.Insecure = []byte(v.pem("ca")), false
	}
	if v.field("token")+v.field("certificate")+v.field("aws-cluster")+v.field("command") == "" {
		return nil
	}
	config.Username, config.Password, config.BearerToken, config.Exec = "", "", v.field("token"), nil
	config.TLS.CertData, config.TLS.KeyData = []byte(v.pem("certificate")), []byte(v.pem("certificate-key"))
	config.AWS = views.When(v.field("aws-cluster") != "", &api.AWSConfig{ClusterName: v.field("aws-cluster"), RoleARN: v.field("aws-role")})
	if len(command) > 0 {
		config.Exec = &api.ExecConfig{Command: command[0], Args: command[1:], APIVersion: "client.authentication.k8s.io/v1beta1"}
	}
	return nil
}

func askAddCluster(*visit) (templ.Component, error) {
	return views.FormDialog(views.Form{
		Dialog: views.Dialog{Title: "Add a cluster", Submit: "Add", Post: clustersPath + "/add"}, Groups: clusterFields(api.Cluster{}),
		Note: "Headway connects first, and saves the cluster only if it answers. Credentials go into a Secret, and are never shown again.",
	}), nil
}

func addCluster(v *visit) (outcome, error) {
	c := api.NewCluster{ClusterSpec: api.ClusterSpec{Server: v.field("server")}}
	if err := readCluster(v, &c); err != nil {
		return outcome{}, err
	}
	_, err := v.service.Clusters.Create(v.ctx, c, false)
	return outcome{said: "Added " + cmp.Or(c.Name, api.Redact(c.Server)) + "."}, err
}

func clusterWarnings(v *visit, c api.Cluster) []string {
	return gitWarnings(v, model.Setting{Kind: model.SettingCluster, Name: c.Server, Project: c.Project})
}

func askEditCluster(v *visit) (templ.Component, error) {
	c, err := v.service.Clusters.Get(v.ctx, chosenCluster(v))
	return views.FormDialog(views.Form{
		Dialog: views.Dialog{Title: "Edit " + cmp.Or(c.Name, c.Server), Submit: "Save", Post: clusterPath("/edit", c.Server, c.Project)},
		Groups: clusterFields(c), Warnings: clusterWarnings(v, c),
		Note: "The saved credentials stay, unless you enter any. Apps that name the cluster by its name stop if that changes.",
	}), err
}

func editCluster(v *visit) (outcome, error) {
	c, err := v.service.Clusters.Update(v.ctx, chosenCluster(v), func(c *api.NewCluster) error { return readCluster(v, c) })
	return outcome{said: "Saved " + cmp.Or(c.Name, c.Server) + "."}, err
}

func askRemoveCluster(v *visit) (templ.Component, error) {
	c, err := v.service.Clusters.Get(v.ctx, chosenCluster(v))
	apps := int(c.Info.ApplicationsCount)
	return views.Confirm(views.Confirmation{
		Dialog: views.Dialog{Title: "Remove " + cmp.Or(c.Name, c.Server), Submit: "Remove", Destroys: true, Post: clusterPath("/remove", c.Server, c.Project)},
		Text: "Headway forgets how to reach the cluster. Nothing in it is deleted." +
			views.When(apps > 0, " It is the destination of "+views.Count(apps, "app")+", which can then be neither compared nor synced."),
		Warnings: clusterWarnings(v, c),
	}), err
}

func removeCluster(v *visit) (outcome, error) {
	return outcome{said: "Removed " + api.Redact(v.field("cluster")) + "."}, v.service.Clusters.Delete(v.ctx, chosenCluster(v))
}
