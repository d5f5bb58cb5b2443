package guests

import (
	"encoding/xml"
	"io/fs"
)

// domainStatus is the file that libvirt keeps for each guest that runs.
type domainStatus struct {
	Name    string `xml:"domain>name"`
	Targets []struct {
		Interface string `xml:"dev,attr"`
	} `xml:"domain>devices>interface>target"`
}

// readDomains returns the names of libvirt's guests, by their interfaces.
func readDomains(files fs.FS) map[string]string {
	names := map[string]string{}
	for _, data := range readAll(files, "run/libvirt/*/*.xml") {
		var status domainStatus
		if xml.Unmarshal(data, &status) != nil {
			continue
		}
		for _, target := range status.Targets {
			names[target.Interface] = status.Name
		}
	}
	delete(names, "")
	return names
}

// readAll leaves out the files that go while it reads.
func readAll(files fs.FS, pattern string) (contents [][]byte) {
	paths, _ := fs.Glob(files, pattern)
	for _, path := range paths {
		data, err := fs.ReadFile(files, path)
		if err == nil {
			contents = append(contents, data)
		}
	}
	return contents
}
