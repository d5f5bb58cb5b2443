package counters

import (
	"cmp"
	"maps"
	"slices"
	"strings"

	"github.com/gosnmp/gosnmp"

	"lightpath/internal/config"
	"lightpath/internal/measure/throughput"
)

// Switch is a device that answers SNMP: v2c with a community, or v3 with a user.
type Switch struct {
	Address             string   `yaml:"address"`
	Name                string   `yaml:"name"`
	Ports               []string `yaml:"ports"`
	CommunityFile       string   `yaml:"community_file"`
	User                string   `yaml:"user"`
	Auth                string   `yaml:"auth"`
	AuthPasswordFile    string   `yaml:"auth_password_file"`
	Privacy             string   `yaml:"privacy"`
	PrivacyPasswordFile string   `yaml:"privacy_password_file"`
	Context             string   `yaml:"context"`

	target throughput.Target
	file   *config.File
	key    string
}

var (
	authProtocols = map[string]gosnmp.SnmpV3AuthProtocol{
		"md5":    gosnmp.MD5,
		"sha":    gosnmp.SHA,
		"sha1":   gosnmp.SHA,
		"sha224": gosnmp.SHA224,
		"sha256": gosnmp.SHA256,
		"sha384": gosnmp.SHA384,
		"sha512": gosnmp.SHA512,
	}
	privacyProtocols = map[string]gosnmp.SnmpV3PrivProtocol{
		"des":     gosnmp.DES,
		"aes":     gosnmp.AES,
		"aes128":  gosnmp.AES,
		"aes192":  gosnmp.AES192,
		"aes256":  gosnmp.AES256,
		"aes192c": gosnmp.AES192C,
		"aes256c": gosnmp.AES256C,
	}
)

func (s *Switch) complete(file *config.File, key string) (err error) {
	const snmpPort = 161
	plain := func(name string) string { return strings.ToLower(strings.ReplaceAll(name, "-", "")) }
	hasV3 := s.User+s.Auth+s.AuthPasswordFile+s.Privacy+s.PrivacyPasswordFile+s.Context != ""
	s.file = file
	s.key = key
	s.Name = cmp.Or(s.Name, s.Address)
	s.Ports = slices.Compact(slices.Sorted(slices.Values(s.Ports)))
	s.Auth = plain(cmp.Or(s.Auth, "sha"))
	s.Privacy = plain(cmp.Or(s.Privacy, "aes"))
	s.target, err = throughput.ParseTarget(s.Address, snmpPort)
	switch {
	case err != nil:
		return file.Errorf(key+".address", "address: %w", err)
	case len(s.Ports) == 0:
		return file.Errorf(key, "this switch has no `ports`; list them by name or by ifIndex")
	case (s.CommunityFile != "") == hasV3 || (hasV3 && (s.User == "" || s.AuthPasswordFile == "")):
		return file.Errorf(key, "this switch needs exactly one SNMP login; "+
			"give community_file for SNMP v2c, or user and auth_password_file for v3")
	case authProtocols[s.Auth] == 0:
		return file.Errorf(key+".auth", "auth is unknown; choose from %s",
			strings.Join(slices.Sorted(maps.Keys(authProtocols)), ", "))
	case privacyProtocols[s.Privacy] == 0:
		return file.Errorf(key+".privacy", "privacy is unknown; choose from %s",
			strings.Join(slices.Sorted(maps.Keys(privacyProtocols)), ", "))
	case file.Has(key+".privacy") && s.PrivacyPasswordFile == "":
		return file.Errorf(key+".privacy", "privacy has no password; give privacy_password_file")
	}
	return nil
}

func (s Switch) poller() (_ *poller, err error) {
	secret := func(key, path string) (text string) {
		if path != "" && err == nil {
			text, err = config.ReadSecret(s.file.Resolve(path))
			if err != nil {
				err = s.file.Errorf(s.key+"."+key, "%s: %w", key, err)
			}
		}
		return text
	}
	p := &poller{Switch: s, community: secret("community_file", s.CommunityFile)}
	p.authPassword = secret("auth_password_file", s.AuthPasswordFile)
	p.privacyPassword = secret("privacy_password_file", s.PrivacyPasswordFile)
	return p, err
}
