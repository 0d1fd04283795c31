#include "controller/features/oauth/pending.h"

#include "lib/base/digest.h"

#define PENDING_MAX 16

static const int64_t lifetime_minutes[] = {[PENDING_CHOICE] = 10, [PENDING_EXCHANGE] = 5};

static struct slot {
    char secret[PENDING_SECRET_SIZE];
    enum pending_stage stage;
    int64_t expires_at;
    cJSON *sign_in;
    uint64_t number;
} slots[PENDING_MAX];

static struct slot *free_or_oldest_slot(void)
{
    struct slot *oldest = slots;

    for (struct slot *slot = slots; slot < slots + PENDING_MAX; slot++) {
        if (!slot->sign_in || wall_ms() >= slot->expires_at)
            return slot;
        if (slot->number < oldest->number)
            oldest = slot;
    }
    return oldest;
}

void pending_add(enum pending_stage stage, cJSON *sign_in, char secret[PENDING_SECRET_SIZE])
{
    static uint64_t count;
    struct slot *slot = free_or_oldest_slot();

    cJSON_Delete(slot->sign_in);
    *slot =
        (struct slot){"", stage, wall_ms() + lifetime_minutes[stage] * 60 * 1000, sign_in, count++};
    random_hex(slot->secret, PENDING_SECRET_SIZE);
    memcpy(secret, slot->secret, PENDING_SECRET_SIZE);
}

static struct slot *find_slot(enum pending_stage stage, const char *secret)
{
    for (struct slot *slot = slots; secret && slot < slots + PENDING_MAX; slot++)
        if (slot->stage == stage && wall_ms() < slot->expires_at &&
            digest_equal_secret(slice_of(secret), slice_of(slot->secret)))
            return slot;
    return NULL;
}

cJSON *pending_find(enum pending_stage stage, const char *secret)
{
    const struct slot *slot = find_slot(stage, secret);

    return slot ? slot->sign_in : NULL;
}

cJSON *pending_take(enum pending_stage stage, const char *secret)
{
    struct slot *slot = find_slot(stage, secret);

    return slot ? TAKE_PTR(slot->sign_in) : NULL;
}
