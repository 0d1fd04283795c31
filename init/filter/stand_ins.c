#include "init/filter/stand_ins.h"

#include "init/filter/question.h"
#include "init/filter/rules.h"
#include "init/filter/tally.h"
#include "lib/protocol/name_filter.h"

#include <resolv.h>

#define SLOTS 4096 /* the size of FILTER_STAND_INS */
#define PROBES 16

static char *names[SLOTS];
static struct ip_range pool;
static struct __res_state resolver;

void stand_ins_prepare(void)
{
    ip_range_parse(slice_of(FILTER_STAND_INS), &pool);
    res_ninit(&resolver);
}

static uint32_t number_of(const struct ip_range *address)
{
    uint32_t big_endian;

    memcpy(&big_endian, address->first, sizeof(big_endian));
    return ntohl(big_endian);
}

const char *stand_ins_name(const struct ip_range *address)
{
    return ip_range_holds(&pool, address) ? names[number_of(address) % SLOTS] : NULL;
}

/* Where no slot is free, another name loses its address. Each connection is judged anew anyway. */
static struct in_addr address_for(const char *name)
{
    uint32_t hash = 0, probes = 0;

    for (const char *each = name; *each; each++)
        hash = hash * 131 + (uint8_t)*each;
    while (probes++ < PROBES && names[hash % SLOTS] && !streq(names[hash % SLOTS], name))
        hash++;
    free(names[hash % SLOTS]);
    names[hash % SLOTS] = xstrdup(name);
    return (struct in_addr){htonl(number_of(&pool) + hash % SLOTS)};
}

/* A resolver also asks for a full name with each of its search domains added. Finds that name. */
static bool without_search_domain(const char *name, char stem[DNS_NAME_SIZE])
{
    size_t len = strlen(name);

    for (char *const *domain = resolver.dnsrch; *domain; domain++) {
        size_t added = strlen(*domain) + 1;

        if (len > added && name[len - added] == '.' && !strcasecmp(name + len - added + 1, *domain))
            return dns_name_parse(SLICE(name, len - added), stem);
    }
    return false;
}

/* apt asks where a host's service is, as in _http._tcp.NAME, and does as well with no answer. */
static const char *without_service(const char *name)
{
    while (*name == '_' && strchr(name, '.') != strrchr(name, '.'))
        name = strchr(name, '.') + 1;
    return name;
}

/* A name with a search domain is told of only by way of its echo, which has that domain twice. */
static void refuse(const struct question *question)
{
    static struct question previous;
    const char *name = without_service(question->name);
    char stem[DNS_NAME_SIZE];
    struct place place = {0};

    /* One look-up is a query for each kind of address. */
    bool is_second = streq(previous.name, question->name) && previous.type != question->type;
    previous = is_second ? (struct question){0} : *question;
    if (is_second || !*name || slice_ends_with(slice_of(name), ".arpa") || rules_know_name(name))
        return;
    if (!without_search_domain(name, place.host))
        slice_copy(slice_of(name), place.host, sizeof(place.host));
    else if (!without_search_domain(place.host, stem))
        return;
    tally_count(OUTCOME_REFUSED, &place);
    tally_tell_agent(place.host, "");
}

static bool is_known(const char *name)
{
    char stem[DNS_NAME_SIZE];

    return *name && rules_know_name(name) &&
           !(without_search_domain(name, stem) && rules_know_name(stem));
}

/* These say where a service is, and hold no address that could lead past the filter. */
static bool is_worth_asking(uint16_t type)
{
    return type == ns_t_srv || type == ns_t_txt || type == ns_t_mx;
}

enum dns_action stand_ins_judge(struct dns_packet *query)
{
    bool is_listed = rules_have(RULE_ALLOWLIST);
    struct question question;

    if (!question_parse(query, &question))
        return is_listed ? DNS_DROP : DNS_FORWARD;
    if (!is_known(question.name)) {
        if (!is_listed)
            return DNS_FORWARD;
        refuse(&question);
        question_answer(query, &question, ns_r_nxdomain, NULL);
    } else if (is_worth_asking(question.type)) {
        question_strip(query, &question);
        return DNS_FORWARD;
    } else {
        struct in_addr address = address_for(question.name);

        question_answer(query, &question, ns_r_noerror, question.type == ns_t_a ? &address : NULL);
    }
    return DNS_REPLY;
}
